"""Writing images for a person to label, in the format that the file's name asks for."""

from collections.abc import Iterable
from pathlib import Path

from fewlabel.data.formats.base import Questions, stored_pixels
from fewlabel.data.formats.registry import format_to_write

__all__ = ["Questions", "stored_pixels", "write_questions"]


def write_questions(questions: Questions, path: Path, inputs: Iterable[Path] = ()) -> list[Path]:
    """Returns the files that were written. Once answered, each is a label source."""
    return format_to_write(path).write(questions, path, inputs)
