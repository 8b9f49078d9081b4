"""Every setting of a run, typed and complete."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field
from torch import nn

from fewlabel.algorithms.base import Method, MethodSettings
from fewlabel.analysis.transduction import RIDGE, STEPS
from fewlabel.data.settings import DataSettings
from fewlabel.networks.architecture import Architecture
from fewlabel.networks.tuning import Tuning, find_tuning
from fewlabel.training.settings import TrainingSettings

DEFAULT_MINUTES = 10.0

_GRADIENT_KEYS = set(TrainingSettings.model_fields) - {"seed", "steps", "mirror"}


def _in_words(description: str) -> str:
    if not any(map(str.isalpha, description)):
        raise ValueError("it should say in words what the class means")
    return description


class RunSettings(TrainingSettings, frozen=True):
    """The plan replaces most of these defaults, but never a value that the user gave."""

    preset: Literal["auto", "paper"] = Field("auto", description="paper: the published protocol")
    minutes: float = Field(DEFAULT_MINUTES, gt=0, allow_inf_nan=False, description="time budget for the whole command")
    device: str = Field("auto", description="cpu, cuda, cuda:N or mps")
    dtype: Literal["auto", "float32", "bfloat16", "float16", "int8"] = Field(
        "auto", description="auto: bfloat16 where it is fast, else float16 on a GPU, else int8"
    )

    method: str = Field("supervised", description="a method's name, or file.py:Class")
    recipe: str = Field("auto", min_length=1, description="file.py:Class, for a recipe of one's own")
    tune: Annotated[str, AfterValidator(lambda name: find_tuning(name).name)] = Field(
        "head", description="what is trained"
    )
    backbone: str = Field("auto", description="a timm name, a folder of timm weights, or one of ours")
    size: int = Field(224, ge=8, le=1024, description="side of the backbone's input")
    side: int = Field(224, ge=4, le=1024, description="side at which images are stored and augmented")

    beside: str = Field("", description="a second frozen backbone, whose features join those of CLIP")
    beside_size: int = Field(224, ge=8, le=1024, description="side of that backbone's input")

    descriptions: dict[str, Annotated[str, AfterValidator(_in_words)]] = Field(
        {}, description="what a class means, by its name"
    )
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


@dataclass(frozen=True)
class Settings:
    run: RunSettings
    data: DataSettings
    method: type[Method]
    method_settings: MethodSettings
    own: nn.Module | None = None
    """The user's own backbone."""
    own_recipe: type | None = None

    @cached_property
    def tuning(self) -> Tuning:
        return find_tuning(self.run.tune)

    @property
    def idle_keys(self) -> set[str]:
        """The settings that would do nothing in this tuning mode, with this method."""
        has_teacher = self.tuning.head_only or self.method.taught
        idle = self.tuning.idle_keys | (set() if has_teacher else {"screen_pool", "estimate_shares", "held_by"})
        return idle | (_GRADIENT_KEYS if self.method.solved else set())

    @property
    def pool_batch(self) -> int:
        """Pool images in a step."""
        return self.run.batch_size * getattr(self.method_settings, "unlabelled_ratio", 0)

    def enough_steps(self, labelled: int, pool: int) -> int:
        if self.method.solved:
            return STEPS
        epochs = labelled / self.run.batch_size, pool / max(self.pool_batch, 1)
        return int(
            max(self.tuning.enough_steps(*epochs, self.method.taught), self.method.pool_epochs * epochs[1]) + 1e-9
        )

    def optimiser_defaults(self, architecture: Architecture, on_cpu: bool) -> dict[str, Any]:
        """Class names for faces already say most of what a few labels could, so there the labels may change less."""
        by_names = self.run.name_prior and self.run.face_prompts
        ridge = {"ridge": RIDGE if self.method.solved else 0.6 if by_names else 0.1} if self.tuning.head_only else {}
        return self.tuning.optimiser(architecture if self.own is None else None, on_cpu) | ridge

    def changed(self, **values: Any) -> "Settings":
        return replace(self, run=RunSettings.model_validate(vars(self.run) | values))

    def with_method(self, method: type[Method]) -> "Settings":
        """Another method, with its own defaults."""
        return replace(self, method=method, method_settings=method.Settings())

    def flat(self) -> dict[str, Any]:
        """As ``--config`` takes them. Step counts stand in place of the time budget."""
        values = self.run.model_dump(mode="json", exclude={"minutes"} | self.idle_keys)
        for part in self.method_settings, self.data:
            values |= part.model_dump(mode="json", exclude_none=True)
        return values
