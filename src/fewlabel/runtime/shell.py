"""Commands that a message proposes, written so that they can be pasted."""

import re
import shlex
import sys

_PLAIN_ON_WINDOWS = re.compile(r"[\w.:/\\=+-]+")


def command(*words: object) -> str:
    """The words joined, each quoted as the user's shell needs."""
    quote = _quoted_for_windows if sys.platform == "win32" else shlex.quote
    return " ".join(quote(str(word)) for word in words)


def _quoted_for_windows(word: str) -> str:
    """Double quotes serve cmd.exe and PowerShell alike. ``list2cmdline`` leaves out those that ``&`` and ``{`` need."""
    if _PLAIN_ON_WINDOWS.fullmatch(word):
        return word
    return '"' + re.sub(r'(\\+)("|$)', r"\1\1\2", word).replace('"', '""') + '"'
