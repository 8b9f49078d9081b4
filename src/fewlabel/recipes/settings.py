"""Every setting of a run, under one flat set of keys."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field
from torch import nn

from fewlabel.algorithms.base import Method, MethodSettings
from fewlabel.data.settings import DataSettings
from fewlabel.training.settings import TrainingSettings

DEFAULT_MINUTES = 10.0


class RunSettings(TrainingSettings, frozen=True):
    """The plan replaces most of these defaults, but never a value that the user gave."""

    preset: Literal["auto", "paper"] = Field("auto", description="paper: the published protocol")
    minutes: float = Field(DEFAULT_MINUTES, gt=0, allow_inf_nan=False, description="time budget for the whole command")
    device: str = Field("auto", description="cpu, cuda, cuda:N or mps")
    dtype: Literal["auto", "float32", "bfloat16", "float16", "int8"] = Field(
        "auto", description="auto: bfloat16 where it is fast, else float16 on a GPU, else int8"
    )

    method: str = Field("supervised", description="a method's name, or file.py:Class")
    tune: str = Field("head", pattern=r"^(head|all|scratch|last:[1-9]\d*)$", description="what is trained")
    backbone: str = Field("auto", description="a timm name, a folder of timm weights, or one of ours")
    size: int = Field(224, ge=8, le=1024, description="side of the backbone's input")
    side: int = Field(224, ge=4, le=1024, description="side at which images are stored and augmented")

    name_prior: bool = Field(False, description="start from what CLIP makes of the class names")
    face_prompts: bool = Field(False, description="read the class names as descriptions of a face")
    inner_layers: int = Field(0, ge=0, description="inner blocks whose mean output joins the features")
    ridge: float = Field(0.1, ge=0, description="a head's weight decay, in units of feature width for each label")

    pool_limit: int = Field(0, ge=0, description="the most pool images to use")
    screen_pool: bool = Field(False, description="leave out foreign pool images, and a pool from another source")
    estimate_shares: bool = Field(False, description="estimate the pool's class shares and adapt to them")
    class_shares: dict[str, Annotated[float, Field(gt=0)]] = Field({}, description="the pool's class shares, by name")

    baseline: bool = Field(True, description="also train on the labels alone, to compare")
    scores_only: bool = Field(False, description="write the result, but no model and no report")
    folds: int = Field(5, ge=2, description="parts into which the labels are divided for the estimate")
    held_folds: int = Field(0, ge=0, description="how many of those parts are held out, each in turn")
    held_by: Literal["model", "teacher"] = Field("model", description="which of the two is trained again for each part")

    @property
    def cached(self) -> bool:
        """Whether part of the backbone is frozen, and its output cached."""
        return self.tune not in ("all", "scratch")

    def idle_keys(self) -> set[str]:
        """The settings that would do nothing in this tuning mode."""
        idle = {"layer_decay"} if self.tune == "head" else {"ridge", "inner_layers"}
        if self.tune != "head" and self.method != "noisy-student":
            idle |= {"screen_pool", "estimate_shares"}
        if self.tune == "head" or self.method != "noisy-student":
            idle |= {"held_by"}
        idle |= set() if self.cached else {"labelled_views", "pool_views"}
        return idle | ({"name_prior", "face_prompts"} if self.tune == "scratch" else set())


@dataclass(frozen=True)
class Settings:
    run: RunSettings
    data: DataSettings
    method: type[Method]
    method_settings: MethodSettings
    extra: BaseModel | None = None
    """A verb's own settings."""
    own: nn.Module | None = None
    """The user's own backbone."""

    def given(self, key: str) -> bool:
        """Whether a run setting is settled, by the user or by an earlier part of the plan."""
        return key in self.run.model_fields_set

    def with_defaults(self, **values: Any) -> "Settings":
        """Settle those of these run settings that are still open."""
        return self.changed(**{key: value for key, value in values.items() if not self.given(key)})

    def changed(self, **values: Any) -> "Settings":
        return replace(self, run=self.run.model_copy(update=values))

    def with_method(self, method: type[Method], **values: Any) -> "Settings":
        """Another method, with its own defaults but for these values."""
        return replace(self, method=method, method_settings=method.Settings(**values))

    def flat(self) -> dict[str, Any]:
        """A finished plan as ``--config`` takes it. Step counts stand in place of the time budget."""
        values = self.run.model_dump(mode="json", exclude={"minutes"} | self.run.idle_keys())
        for part in self.method_settings, self.data, self.extra:
            values |= part.model_dump(mode="json", exclude_none=True) if part else {}
        return values
