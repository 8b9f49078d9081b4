"""What the user asked for: only the settings that they gave. A plan fills in the rest."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel
from torch import nn

from fewlabel.algorithms.registry import METHODS, find_method
from fewlabel.data.settings import DataSettings
from fewlabel.errors import FewlabelError
from fewlabel.networks.backbones import OWN_MODULE
from fewlabel.networks.small import SMALL_BACKBONES
from fewlabel.networks.tuning import find_tuning
from fewlabel.recipes.settings import RunSettings, Settings
from fewlabel.runtime.validation import validated

TUNED: dict[str, Any] = {"method": "noisy-student", "tune": "last:4"}
"""What ``auto`` may choose in place of a head."""


@dataclass(frozen=True, kw_only=True)
class Options:
    values: Mapping[str, Any]
    """Plain values, under one flat set of keys."""
    own: nn.Module | None = None
    """The user's own backbone."""
    classes: Mapping[str, type] = field(default_factory=dict)
    """A method or a recipe that was given as a class, by its key. ``values`` has its name."""
    verb: type[BaseModel] | None = None
    """The record of a verb's own settings, whose keys are among ``values``."""

    def settings(self, chosen: Mapping[str, Any], has_pool: bool = True) -> Settings:
        """The user's values, with what a plan has ``chosen`` so far, and defaults for the rest."""
        values = {"tune": self._default_tune(), **self.values, **chosen}
        with suppress(ValueError):  # a wrong name is refused below, with any other mistakes
            values.setdefault("method", find_tuning(str(values["tune"])).default_method if has_pool else "supervised")
        method = find_method(self.classes.get("method") or str(values.get("method", "supervised")))
        records: list[Any] = [RunSettings, DataSettings, method.Settings, *([self.verb] if self.verb else [])]
        run, data, method_settings, *_ = validated(values, records, _owners)
        settings = Settings(run, data, method, method_settings, self.own, self.classes.get("recipe"))
        if run.recipe != "auto" and ".py:" not in run.recipe and not settings.own_recipe:
            raise FewlabelError(f"Unknown recipe '{run.recipe}'. Give one of your own as file.py:Class.")
        if method.solved and not settings.tuning.head_only:
            raise FewlabelError(f"--method {run.method} needs a frozen backbone. Use --tune head.")
        if idle := " and ".join(sorted(settings.idle_keys & self.values.keys())):
            if method.solved:
                raise FewlabelError(f"{idle} would do nothing, as the head is solved at once by '{run.method}'.")
            if "tune" in self.values:
                raise FewlabelError(f"With --tune {run.tune}, {idle} would do nothing.")
            raise FewlabelError(
                f"{idle} would do nothing, as this run tunes '{run.tune}'. --tune chooses another mode."
            )
        if {"minutes", "steps"} <= self.values.keys():
            raise FewlabelError("Give --minutes or --steps, not both: each decides how long training lasts.")
        return settings

    def before_planning(self, has_pool: bool = True) -> Settings:
        """The values are refused here only if they suit no recipe that ``auto`` could choose."""
        try:
            return self.settings({}, has_pool)
        except FewlabelError:
            if not self.allow_tuning:
                raise
        return self.settings(TUNED)

    @property
    def allow_tuning(self) -> bool:
        """Whether they leave the recipe to ``auto``, and all of them apply to a tuned network."""
        if self.values.keys() & {*TUNED, "steps"} or self.values.get("recipe", "auto") != "auto":
            return False
        with suppress(FewlabelError):
            return bool(self.settings(TUNED)) and find_tuning(self._default_tune()).head_only
        return False

    @property
    def allow_solving(self) -> bool:
        """Whether they leave the method to ``auto``, and none of them asks for a training in batches."""
        if self.values.keys() & {"method", "steps"} or self.values.get("recipe", "auto") != "auto":
            return False
        with suppress(FewlabelError):
            return bool(self.settings({"method": "transductive"}))
        return False

    def _default_tune(self) -> str:
        if self.values.get("backbone") in SMALL_BACKBONES or self.values.get("preset") == "paper":
            return "scratch"
        return "all" if self.values.get("backbone") == OWN_MODULE else "head"


def _owners(key: str) -> str:
    owners = [name for name, method in METHODS.items() if key in method.Settings.model_fields]
    return f"it belongs to --method {', '.join(owners)}" if owners else ""
