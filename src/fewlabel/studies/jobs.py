"""One run of a study: what it is asked to do, and the name under which it is remembered."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fewlabel.growing.defaults import with_grow_defaults
from fewlabel.growing.run import Growing
from fewlabel.growing.settings import GrowSettings
from fewlabel.runs.request import Request, make_request
from fewlabel.runs.run import Verb
from fewlabel.runs.training import Training


@dataclass(frozen=True)
class Job:
    command: str
    """``train`` or ``grow``."""
    values: dict[str, Any]
    """The keywords of that verb, with absolute paths. Equal values are equal however they were written."""
    shown: dict[str, Any]
    """The run's place in the tables: its settings as the study names them."""
    defaults: dict[str, Any]
    """The defaults of the method's own settings. ``shown`` holds only those that differ."""
    code: str | None
    """A digest of the file of the user's own method."""

    @cached_property
    def name(self) -> str:
        """Depends on nothing but this run, so that it stays the same however the grid around it changes."""
        words = [self.command] * (self.command == "grow") + [self.shown["method"].rpartition(":")[2]]
        stem = re.sub(r"[^a-z0-9]+", "-", "-".join(words).lower())[:40]
        return f"{stem}-{digest([self.command, self.values, self.code])}"

    def verb(self) -> Verb:
        return Growing.of(self.request()) if self.command == "grow" else Training()

    def request(self) -> Request:
        return request_for(self.command, self.values)


def request_for(command: str, values: Mapping[str, Any]) -> Request:
    return with_grow_defaults(make_request(values, verb=GrowSettings)) if command == "grow" else make_request(values)


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:12]
