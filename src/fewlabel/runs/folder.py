"""The folder of one run: claimed, locked, resumed, and never taken from anyone else."""

import io
import json
import shutil
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import polars as pl
import tomli_w

from fewlabel.data.checks.inventory import first_change
from fewlabel.errors import FewlabelError
from fewlabel.runs.result import Result
from fewlabel.runtime.clock import Clock
from fewlabel.runtime.files import MARKER, PARTIAL, replacing, write_text
from fewlabel.runtime.locks import is_unused, locked

FORMAT = 1


def read_result(run: Path) -> Result:
    try:
        result = json.loads((run / "result.json").read_text(encoding="utf-8"))
        _refuse_later_format(run, result["format"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise FewlabelError(f"{run} is no finished run: it has no readable result.json.") from error
    return result


def write_result(run: Path, result: Result) -> None:
    write_text(run / "result.json", json.dumps(result, indent=2) + "\n")


def _refuse_later_format(run: Path, number: int) -> None:
    if number > FORMAT:
        raise FewlabelError(f"{run} is in run format {number}, and this fewlabel reads up to {FORMAT}. Upgrade it.")


class RunFolder:
    """Its marker file holds the user's settings, the data's fingerprint and the plan, which a resumed run follows.

    Until a plan is saved the folder is bound to nothing, so that a command that was refused can be corrected.
    """

    def __init__(
        self,
        path: Path,
        identity: dict[str, Any],
        fingerprint: str,
        inputs: Iterable[Path],
        clock: Clock,
        code: dict[str, str] | None = None,
    ) -> None:
        """``code`` holds a digest of each part of the run that the user wrote."""
        self.path, self._clock, self._fingerprint, self._code = path, clock, fingerprint, code or {}
        self._state: dict[str, Any] = {"format": FORMAT, "request": identity, "data": fingerprint}
        self._earlier_seconds = 0.0
        self._checkpoints, self._inventory = path / "checkpoints", path / "checkpoints" / "images.parquet"
        if path.exists() and not path.is_dir():
            raise FewlabelError(f"{path} is a file. Give --out a new or empty folder.")
        if path.resolve() in {given.resolve() for given in inputs}:
            raise FewlabelError(f"{path} is an input of this command. Give --out a new or empty folder.")
        if not (is_unused(path) or (path / MARKER).exists()):
            raise FewlabelError(f"{path} is not empty, and is no fewlabel run. Give --out a new or empty folder.")

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(locked(self.path))
            if (self.path / MARKER).exists():
                self._adopt_saved_state()
            self._held = stack.pop_all()
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        with self._held:
            if kind is KeyboardInterrupt and self.plan is not None:
                self._save()

    def _adopt_saved_state(self) -> None:
        try:
            saved = json.loads((self.path / MARKER).read_text(encoding="utf-8"))
            _refuse_later_format(self.path, saved["format"])
        except (ValueError, KeyError, TypeError):
            raise FewlabelError(f"{self.path} is no run that can be resumed. Choose another --out.") from None
        old, new = saved["request"], json.loads(json.dumps(self._state["request"]))
        if old.get("method") == "supervised" and "calibration" in saved["plan"]:  # as grow once filled them in itself
            new = {key: old[key] for key in old.keys() & {"method", "held_folds"}} | new
        changed = [key for key in sorted(old.keys() | new.keys()) if old.get(key) != new.get(key)]
        if changed and new != saved["plan"]:  # which is what --config gives for the run's own settings file
            listed = ", ".join(f"{key} was {old.get(key, 'not given')}" for key in changed)
            raise FewlabelError(f"{self.path} holds a run with other settings: {listed}. Choose another --out.")
        self._state = saved
        work = [file for file in self._checkpoints.rglob("*.*") if file != self._inventory]
        for part, digest in saved.get("code", {}).items():
            if digest != self._code.get(part) and (work or self.finished):  # else it failed at once, and was mended
                raise FewlabelError(f"Your {part} has changed since the run in {self.path}. Choose another --out.")
        if saved["data"] != self._fingerprint and (self.finished or not self._inventory.exists()):
            raise self._other_data()
        # A kill saves no time, but the checkpoints show how long the run went on.
        times = [file.stat().st_mtime for file in (self.path / MARKER, *([] if self.finished else work))]
        self._earlier_seconds = saved["seconds"] + max(times) - times[0]

    def bind(self, images: pl.DataFrame) -> None:
        """Tie the run to an inventory of its images, or if it has one, refuse any other."""
        before = None
        with suppress(OSError, pl.exceptions.PolarsError):
            before = pl.read_parquet(self._inventory.read_bytes())
        if before is None and self._state["data"] != self._fingerprint:
            raise self._other_data()
        if before is not None and (change := first_change(before, images)):
            raise FewlabelError(
                f"{self.path} holds a run on other data: {change}. Undo that to resume it, or choose another --out."
            )
        images.write_parquet(packed := io.BytesIO())  # since polars hides a full disk in an error of its own
        with replacing(self._inventory) as temporary:
            temporary.write_bytes(packed.getvalue())
        self._state["data"] = self._fingerprint
        self._save()

    def _other_data(self) -> FewlabelError:
        return FewlabelError(
            f"{self.path} holds a run on other data: images or labels have been added, changed, moved or removed "
            "since. Choose another --out."
        )

    @property
    def plan(self) -> dict[str, Any] | None:
        return self._state.get("plan")

    @property
    def finished(self) -> bool:
        return self._state.get("finished", False)

    @property
    def seconds(self) -> float:
        """Spent on this run, before an interruption too."""
        return self._earlier_seconds + self._clock.seconds

    def save_plan(self, plan: dict[str, Any], sources: dict[str, Any]) -> None:
        if self.plan is None:
            self._state["plan"] = plan
            self._save()
        if not (file := self.path / "settings.toml").exists():
            write_text(file, tomli_w.dumps(sources | plan))

    def checkpoint(self, name: str) -> Path:
        return self._checkpoints / f"{name}.pt"

    def finish(self) -> None:
        """From now on nothing in the folder is written again. Doing it twice completes one that was cut short."""
        if not self.finished:
            self._state["finished"] = True
            self._save()
        shutil.rmtree(self._checkpoints, ignore_errors=True)
        for leftover in self.path.rglob(PARTIAL):
            leftover.unlink()

    def _save(self) -> None:
        state = self._state | {"code": self._code, "seconds": self.seconds}
        write_text(self.path / MARKER, json.dumps(state, indent=2) + "\n")
