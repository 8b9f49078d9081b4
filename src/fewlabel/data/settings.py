"""Every setting that governs how sources are read and checked."""

import math
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

PixelRange = tuple[float, float] | Literal["auto", "type"]
"""Black and white. ``auto`` finds them from the values, and ``type`` goes by their type."""


def _as_list(value: object) -> object:
    """Let ``drop_classes=a,b`` stand for ``["a", "b"]``, which a shell makes awkward to type."""
    return str(value).split(",") if isinstance(value, str | int) else value


def _as_range(value: object) -> object:
    """``pixel_range=4095`` stands for ``0,4095``."""
    if value in ("auto", "type"):
        return value
    with suppress(ValueError, TypeError):
        ends: Any = value if isinstance(value, list | tuple) else str(value).split(",")
        black, white = map(float, [0, *ends] if len(ends) == 1 else ends)
        if -math.inf < black < white < math.inf:
            return black, white
    raise ValueError("it should be auto, type, or the values of black and of white, as in 0,4095")


Names = Annotated[tuple[str, ...], BeforeValidator(_as_list)]
PathText = Annotated[str, BeforeValidator(str)]


class DataSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    classes: Names = Field((), description="The names of the classes, for those that have no labelled image.")
    labels_per_class: int | None = Field(None, ge=0, description="Draw this many labels a class and hide the rest.")
    label_share: float | None = Field(None, gt=0, le=1, description="Draw this share of each class, and hide the rest.")
    test_share: float | None = Field(None, gt=0, lt=1, description="Set this share aside for testing, by subject.")
    pool_size: int | None = Field(None, ge=1, description="Take only a seeded sample of this size as the pool.")
    pool_seed: int | None = Field(None, ge=0, description="Sample the pool by this seed, not by the run's.")
    labelled_in_pool: bool = Field(False, description="Keep the labelled images in the pool too, without labels.")
    subject: str | None = Field(None, description="A table column, or a file-name pattern, that says who is shown.")
    images: PathText | None = Field(None, description="The folder that a table's paths start from.")
    faces: bool = Field(False, description="Find, align and crop the face in each photograph.")
    fps: float | None = Field(None, gt=0, le=1000, description="Frames a second to take from videos; 5 if not given.")
    pixel_range: Annotated[PixelRange, BeforeValidator(_as_range)] = Field(
        "auto", description="The values of black and white in pictures of more than 8 bits, as in 0,4095."
    )

    path_column: str | None = Field(None, description="The table column that names the image: a name, or 1, 2, ...")
    label_column: str | None = Field(None, description="The table column that holds the label: a name, or 1, 2, ...")
    name_pattern: str | None = Field(None, description="Take labels from file names, as in '{subject}_{label}_*'.")
    class_level: int | None = Field(None, ge=1, description="The depth of the folders that name the classes.")

    rename_classes: dict[str, str] = Field({}, description="New names for classes, as in {'1'='surprise'}.")
    merge_classes: dict[str, Names] = Field({}, description="Classes to join, as in {negative=['sad','angry']}.")
    drop_classes: Names = Field((), description="Classes whose images are left out.")
    add_classes: Names = Field((), description="Classes that only the answers to our questions show.")
    shared_classes: bool = Field(False, description="Score only the test classes that training has too.")

    drop_blank: bool = Field(True, description="Leave images of one flat colour out of training.")
    drop_copies: bool = Field(True, description="Train on only one of several exact copies.")
    drop_conflicts: bool = Field(True, description="Where exact copies differ in label, keep only the majority's.")
    drop_leaks: bool = Field(True, description="Never train on a copy of a test or validation image.")
    drop_near_leaks: bool = Field(True, description="Also drop labelled near copies of test and validation images.")
    near_copies: bool = Field(True, description="Look for near copies, and keep them in one fold.")
    skip_unreadable: bool = Field(True, description="Skip and list an unreadable image, rather than stop.")
    check_rare: bool = Field(True, description="Report classes with very few labels.")
    check_foreign: bool = Field(True, description="Report a pool that looks unlike the labelled images.")

    @property
    def draws_labels(self) -> bool:
        return self.labels_per_class is not None or self.label_share is not None

    @property
    def reading(self) -> str:
        """The same for all settings that list a source alike, whatever they then draw from it."""
        draws = {"labels_per_class", "label_share", "test_share", "pool_size", "pool_seed", "labelled_in_pool"}
        return self.model_dump_json(exclude=draws)
