"""Keeping the variants of one picture on one side of every fold and split. Their search reads no label."""

from dataclasses import replace
from typing import get_args

import numpy as np
import polars as pl

from fewlabel.analysis.foreign import compact_features
from fewlabel.data.checks import copies
from fewlabel.data.checks.groups import joined, linking_pairs
from fewlabel.data.checks.variants import find_variants
from fewlabel.data.findings import NO_ACTION, Exclusion, Ledger
from fewlabel.data.images import Images
from fewlabel.data.listing import Counts, Data, Listing
from fewlabel.data.settings import DataSettings
from fewlabel.recipes.jobs import Compare, Job, Part, Predict
from fewlabel.recipes.learner import Learner
from fewlabel.runtime import distributed
from fewlabel.runtime.progress import counted, listed
from fewlabel.runtime.seeds import generator

_ALIGNING = 9e-4  # seconds for an image
_VARIANT = "a mirrored, turned, cropped or neighbouring view of"


def regrouped(data: Data, learner: Learner, listing: Listing) -> tuple[Data, str]:
    """``data`` with variants in one group and apart from held-out images, and words on any subjects that are linked."""
    settings, ledger = learner.settings.data, Ledger(list(data.findings), list(data.excluded))
    parts = data.labelled, data.pool, data.validation, data.test
    images, training = Images.join(parts), len(data.labelled) + len(data.pool)
    pictures = _pictures(data, images, learner) if settings.near_copies else np.arange(len(images))
    groups = joined(images.groups, pictures)
    count = len(np.unique(images.groups[:training])) - len(np.unique(groups[:training]))
    message = f"{{n}} more training {{image is|images are each}} {_VARIANT} another."
    ledger.note("variants", count, message, "kept, in one fold with it")
    linked = _linked_subjects(replace(images, groups=groups), pictures, listing, settings, ledger)

    split = np.split(groups, np.cumsum([len(part) for part in parts]))
    labelled, pool, validation, test = (replace(part, groups=split[number]) for number, part in enumerate(parts))
    leaks = np.split(np.isin(pictures[:training], pictures[training:]), [len(labelled)])
    labelled_kept, pool_kept = _without_leaks(labelled, pool, leaks, settings, ledger)
    return replace(
        data,
        labelled=labelled[labelled_kept],
        pool=pool[pool_kept],
        validation=validation,
        test=test,
        hidden_labels=data.hidden_labels[pool_kept],
        labelled_in_pool=data.labelled_in_pool[labelled_kept],
        pool_total=data.pool_total - int((~pool_kept).sum()),
        excluded=ledger.excluded,
        findings=ledger.findings,
    ), linked


def grouping_jobs(learner: Learner, counts: Counts, pool: int) -> list[Job]:
    sizes: dict[Part, int] = {"labelled": counts.labelled, "pool": pool, "scored": counts.validation + counts.test}
    read = [Predict(learner.head(counts.labelled), part, sizes[part]) for part in _parts_read(learner)]
    return [*read, Compare(sum(sizes.values()), _ALIGNING)]


def _parts_read(learner: Learner) -> list[Part]:
    """The backbone helps for those images whose features the run needs anyway."""
    settings, parts = learner.settings, list(get_args(Part))
    studied = settings.run.screen_pool or settings.method.taught
    return parts[: learner.backbone.pretrained * (3 if settings.tuning.head_only else 1 + studied)]


def _pictures(data: Data, images: Images, learner: Learner) -> np.ndarray:
    """One rank decides for all."""
    team = distributed.current()
    if parts := _parts_read(learner):
        backbone = learner.head(len(data.labelled)).backbone
        read = images if "scored" in parts else images[: len(data.labelled) + len(data.pool) * ("pool" in parts)]
        backbone.cache.view().fill(read)

        def features() -> np.ndarray:
            rng = generator("variants")
            return compact_features(lambda rows: backbone.features(read[rows]).cpu().numpy(), len(read), rng)

        pictures = team.from_first(lambda: find_variants(images, features, f"{backbone.trunk.fingerprint} {len(read)}"))
    else:
        pictures = team.from_first(lambda: find_variants(images))
    if any(finding["kind"] == "uniform_classes" for finding in data.findings):  # which the user has been told
        labels = np.where(np.arange(len(images)) < len(data.labelled), images.labels, -1)
        return np.where(copies.look_alikes(pictures, labels), np.arange(len(images)), pictures)
    return pictures


def _without_leaks(
    labelled: Images, pool: Images, leaks: list[np.ndarray], settings: DataSettings, ledger: Ledger
) -> tuple[np.ndarray, np.ndarray]:
    """Which labelled and pool images stay, of which ``leaks`` are variants of held-out ones. No class is emptied."""
    costs_labels = settings.drop_leaks and (settings.drop_near_leaks or settings.test_share is not None)
    dropped = leaks[0] & costs_labels & np.isin(labelled.labels, labelled.labels[~leaks[0]])
    kept = ~dropped, ~(leaks[1] & settings.drop_leaks)
    reason = f"{_VARIANT} a test or validation image"
    for role, images, stays in zip(("labelled", "pool"), (labelled, pool), kept, strict=True):
        ledger.excluded += [Exclusion(key, role, reason) for key in images.keys[~stays]]
    action = "left out of training" if settings.drop_leaks else NO_ACTION
    if settings.drop_leaks and (spared := int((leaks[0] & kept[0]).sum())):
        why = "empty a class, so the score is too high" if costs_labels else "cost a label (see drop_near_leaks)"
        action += f", but for {spared:,} that would {why}"
    message = f"{{n}} training {{image is|images are each}} {reason}, which can flatter the score."
    ledger.note("test_variants", sum(int(leak.sum()) for leak in leaks), message, action)
    return kept


def _linked_subjects(
    images: Images, pictures: np.ndarray, listing: Listing, settings: DataSettings, ledger: Ledger
) -> str:
    """Note the subjects that share a group. Returns a message that names the copies which link them, or nothing."""
    roles = listing.roles
    known = pl.concat(
        rows.select(roles.pool.columns) for rows in (roles.labelled, roles.pool, roles.validation, roles.test)
    )
    rows = pl.DataFrame({"key": images.keys.tolist(), "group": images.groups, "picture": pictures})
    rows = rows.join(known.unique("key", keep="first"), on="key", maintain_order="left")
    rows = rows.filter(pl.col("subject").drop_nulls().n_unique().over("group") > 1)
    if rows.is_empty():
        return ""
    store = listing.store(images.side)
    pairs = linking_pairs(store.add(rows), store, settings)
    count, groups = rows["subject"].drop_nulls().n_unique(), counted(rows["group"].n_unique(), "{n} group{|s}")
    message = f"Copies of one picture link {{n}} subjects into {groups}, so fewer subjects can be held out."
    ledger.note("linked_subjects", count, message, "each group is kept in one fold")
    way_out = ", or if they only look alike, give --set near_copies=false" * settings.near_copies
    return (
        f"These images of different subjects are taken for one picture: {listed([' and '.join(p) for p in pairs])}. "
        f"Correct their subjects or remove one of each pair{way_out}. Then start again with a new --out."
    )
