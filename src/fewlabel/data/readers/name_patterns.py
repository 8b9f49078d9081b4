"""Labels and subjects from file names."""

import re

import polars as pl

from fewlabel.errors import FewlabelError
from fewlabel.runtime.shell import command

_FIELD = re.compile(r"(\{[a-z_]*\}|\*)")


def is_pattern(text: str) -> bool:
    """Whether ``text`` is more than a plain word, which can only be a column's name."""
    return bool(re.search(r"[{(*\[\\^+]", text))


def extract(names: pl.Series, pattern: str, field: str) -> pl.Series:
    """What ``pattern`` says ``field`` is for each of ``names``; null where it does not match.

    A pattern with a slash is matched to the path within the source, any other to the file name.
    """
    regex = _compile(pattern)
    group: str | int = field if field in regex.groupindex else min(regex.groups, 1)
    if regex.groupindex and group != field:
        part = f"(?P<{field}>...)" if regex.pattern == pattern else f"{{{field}}}"
        raise FewlabelError(f"The pattern '{pattern}' does not say which part is the {field}. Put {part} in it.")
    texts = names if "/" in pattern else names.str.replace(r"^.*/", "")
    found = (regex.search(text or "") for text in texts)
    return pl.Series([(match and match[group]) or None for match in found], dtype=pl.String)


def has_field(pattern: str, field: str) -> bool:
    return field in _compile(pattern).groupindex


def _compile(pattern: str) -> re.Pattern[str]:
    """A template such as ``{subject}_{label}_*``, whose extension may be left off, or else a regular expression."""
    text = pattern
    if re.search(r"\{[a-z_]+\}", pattern):
        parts = (_part(part) for part in _FIELD.split(pattern))
        text = rf"(?i)(?:^|/){''.join(parts)}(?:\.\w+)?$"
    try:
        return re.compile(text)
    except re.error as error:
        example = command("{subject}_{label}_*")
        raise FewlabelError(f"Cannot read the pattern '{pattern}': {error}. An example: {example}") from error


def _part(part: str) -> str:
    if part in ("*", "{}"):
        return "[^/]*?"
    return f"(?P<{part[1:-1]}>[^/]+?)" if _FIELD.fullmatch(part) else re.escape(part)
