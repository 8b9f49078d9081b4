"""Dealing flat settings out to typed records, with a plain word on each mistake."""

import difflib
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from fewlabel.errors import FewlabelError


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
    reason = problem["msg"].replace("Input", "it").removeprefix("Value error, ")
    return f"The setting {key} cannot be {problem['input']!r}: {reason}."
