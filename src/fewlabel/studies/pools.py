"""The four pool settings of the expression study, as the settings of a run."""

from collections.abc import Mapping
from typing import Any

from fewlabel.errors import FewlabelError

POOLS = ("in-distribution", "out-of-distribution", "unconstrained", "small")
POOL_KEYS = {"pool", "unlabelled", "pool_limit", "pool_size", "pool_seed", "pool_views", "labelled_in_pool"}
POOL_KEYS |= {"screen_pool", "estimate_shares", "class_shares"}
"""The settings that mean nothing to a run on labels alone."""

_SMALL = 3000


def with_pool(values: dict[str, Any], pools: Mapping[str, Any]) -> dict[str, Any]:
    """Spell out ``values["pool"]``. ``pools`` gives each name its sources, or a size for a sample of the rest."""
    values = dict(values)
    pool = values.pop("pool", None)
    for name in (*pools, *([] if pool is None else [pool])):
        if name not in POOLS:
            raise FewlabelError(f"There is no pool '{name}'. The pools are: {', '.join(POOLS)}.")
    if pool is not None and "unlabelled" in values:
        raise FewlabelError("Give pool or unlabelled, not both. The sources of a named pool go under [pools].")

    given = pools.get(pool, _SMALL if pool == "small" else None) if pool else None
    if pool in ("out-of-distribution", "unconstrained") and (not given or isinstance(given, int)):
        raise FewlabelError(f'The {pool} pool needs its images. Name them under [pools], as {pool} = "folder".')
    if isinstance(given, int):
        values["pool_size"] = min(given, values.get("pool_size", given))
    elif given is not None:
        values["unlabelled"] = given

    # With every label in use there is no rest, so the pool is the labelled images themselves.
    uses_all = values.get("labels_per_class") == "all" or values.get("label_share") == 1
    return {"labelled_in_pool": True} | values if uses_all and "unlabelled" not in values else values
