"""Turning what a user passed to a verb into sources and typed settings."""

import difflib
import os
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from fewlabel.data.listing import Sources
from fewlabel.errors import FewlabelError


def as_sources(labelled: Any, unlabelled: Any = None, validation: Any = None, test: Any = None) -> Sources:
    if labelled is None:
        raise FewlabelError("No labelled images were named. Give a folder of class folders, or a table of labels.")
    return Sources(_several(labelled), _several(unlabelled), validation, test)


def _several(sources: Any) -> list[Any]:
    """A list of paths or of (images, labels) pairs is several sources. A list of images is one."""
    if sources is None:
        return []
    if isinstance(sources, list | tuple) and all(
        isinstance(one, str | os.PathLike) or _is_pair(one) for one in sources
    ):
        return list(sources)
    return [sources]


def _is_pair(source: Any) -> bool:
    labels = source[1] if isinstance(source, tuple) and len(source) == 2 else None
    return isinstance(labels, list) or getattr(labels, "ndim", 0) == 1


def validated(
    values: Mapping[str, Any], records: list[type[BaseModel]], hint: Callable[[str], str] = lambda key: ""
) -> list[Any]:
    """Deal flat settings out to the records that have their keys, and name every unknown or mistyped one."""
    known = [key for record in records for key in record.model_fields]
    problems = [_unknown(key, known, hint(key)) for key in values if key not in known]
    made = []
    for record in records:
        try:
            made.append(record.model_validate({key: values[key] for key in values.keys() & record.model_fields.keys()}))
        except ValidationError as error:
            problems += [_mistyped(problem) for problem in error.errors()]
    if problems:
        raise FewlabelError(" ".join(problems))
    return made


def _unknown(key: str, known: list[str], hint: str) -> str:
    if hint:
        return f"Unknown setting '{key}' here: {hint}."
    close = difflib.get_close_matches(key, known, 1)
    return f"Unknown setting '{key}'" + (f": did you mean '{close[0]}'?" if close else ".")


def _mistyped(problem: Mapping[str, Any]) -> str:
    key = ".".join(map(str, problem["loc"]))
    reason = "it should be head, last:N, all or scratch" if key == "tune" else problem["msg"].replace("Input", "it")
    return f"The setting {key} cannot be {problem['input']!r}: {reason}."
