"""What a user may set for ``label``, besides how sources are read."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from fewlabel.data.settings import DataSettings
from fewlabel.errors import FewlabelError
from fewlabel.labelling.views import Goal
from fewlabel.runtime.validation import validated

DEFAULT_GOAL = Goal("accuracy", 0.95)

READING = frozenset(
    {"faces", "fps", "pixel_range", "images", "path_column", "label_column", "name_pattern", "class_level"}
    | {"classes", "rename_classes", "merge_classes", "drop_classes", "add_classes"}
)
"""The data settings that apply. The others draw labels, or guard a test set."""

FIXED = ("faces", "fps", "pixel_range", "backbone", "size", "beside", "beside_size")
"""These decide what the person and the model see, so a folder keeps the values that it began with."""


class LabelSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    descriptions: dict[str, str] = Field({}, description="What a class means, as in {outwear='a jacket or coat'}.")
    accuracy: float | None = Field(None, gt=0, lt=1, description="Label every image, with this share of all right.")
    precision: float | None = Field(None, gt=0, lt=1, description="Add only labels of which this share is right.")
    seed: int = Field(0, ge=0, description="Varies which images are asked about to teach.")
    backbone: str = Field("auto", description="A timm name, a folder of timm weights, or one of ours.")
    size: int | None = Field(None, ge=8, le=1024, description="The side of the backbone's input.")
    beside: str | None = Field(None, description="A second backbone, whose features join those of CLIP.")
    beside_size: int | None = Field(None, ge=8, le=1024, description="The side of its input.")
    device: str = Field("auto", description="cpu, cuda, cuda:N or mps.")
    dtype: Literal["auto", "float32", "bfloat16", "float16", "int8"] = "auto"

    @property
    def goal(self) -> Goal | None:
        if self.precision is not None:
            return Goal("precision", self.precision)
        return None if self.accuracy is None else Goal("accuracy", self.accuracy)


def settings_of(values: Mapping[str, Any]) -> tuple[LabelSettings, DataSettings]:
    own, data = validated(values, [LabelSettings, DataSettings])
    if idle := sorted(values.keys() & DataSettings.model_fields.keys() - READING):
        raise FewlabelError(f"{' and '.join(idle)} would do nothing when labelling.")
    if own.accuracy is not None and own.precision is not None:
        raise FewlabelError(
            "Give --accuracy or --precision, not both: the first labels every image, the second only the sure ones."
        )
    return own, data
