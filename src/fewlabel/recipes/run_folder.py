"""The folder of one run: claimed, locked, resumed, and never taken from anyone else."""

import json
import shutil
from collections.abc import Iterable
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import tomli_w
from filelock import FileLock, Timeout

from fewlabel.clock import Clock
from fewlabel.errors import FewlabelError
from fewlabel.files import MARKER, PARTIAL, write_text

FORMAT = 1
_LOCK = ".fewlabel.lock"


class RunFolder:
    """Its marker file holds the user's settings, the data's fingerprint and the plan, which a resumed run follows.

    Until a plan is saved the folder is bound to nothing, so that a command that was refused can be corrected.
    """

    def __init__(
        self, path: Path, identity: dict[str, Any], fingerprint: str, inputs: Iterable[Path], clock: Clock
    ) -> None:
        self.path, self._clock = path, clock
        self._state: dict[str, Any] = {"format": FORMAT, "request": identity, "data": fingerprint, "seconds": 0.0}
        self._earlier_seconds = 0.0
        if path.exists() and not path.is_dir():
            raise FewlabelError(f"{path} is a file. Give --out a new or empty folder.")
        if path.resolve() in {given.resolve() for given in inputs}:
            raise FewlabelError(f"{path} is an input of this command. Give --out a new or empty folder.")
        if path.exists() and not (path / MARKER).exists() and set(path.iterdir()) - {path / _LOCK, *path.glob(PARTIAL)}:
            raise FewlabelError(f"{path} is not empty, and is no fewlabel run. Give --out a new or empty folder.")
        self._lock = FileLock(path / _LOCK, blocking=False)

    def __enter__(self) -> Self:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except Timeout:
            raise FewlabelError(
                f"Another fewlabel is running in {self.path}. Wait for it, or choose another --out."
            ) from None
        try:
            self._adopt_saved_state()
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        try:
            if kind is KeyboardInterrupt and self.plan is not None:
                self._save()
        finally:
            self._lock.release()

    def _adopt_saved_state(self) -> None:
        if not (self.path / MARKER).exists():
            return
        try:
            saved = json.loads((self.path / MARKER).read_text(encoding="utf-8"))
        except ValueError:
            raise FewlabelError(f"{self.path} is no run that can be resumed. Choose another --out.") from None
        if saved["format"] > FORMAT:
            raise FewlabelError(f"{self.path} is in run format {saved['format']}, from a later fewlabel. Upgrade it.")
        old, new = saved["request"], json.loads(json.dumps(self._state["request"]))
        if changed := [key for key in sorted(old.keys() | new.keys()) if old.get(key) != new.get(key)]:
            listed = ", ".join(f"{key} was {old.get(key, 'not given')}" for key in changed)
            raise FewlabelError(f"{self.path} holds a run with other settings: {listed}. Choose another --out.")
        if saved["data"] != self._state["data"]:
            raise FewlabelError(
                f"{self.path} holds a run on other data: images or labels have been added, changed or removed since. "
                "Choose another --out."
            )
        self._state, self._earlier_seconds = saved, saved["seconds"]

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
        return self.path / "checkpoints" / f"{name}.pt"

    def write_result(self, result: dict[str, Any]) -> None:
        result["seconds"] = round(self.seconds, 1)
        write_text(self.path / "result.json", json.dumps(result, indent=2) + "\n")

    def read_result(self) -> dict[str, Any]:
        try:
            return json.loads((self.path / "result.json").read_text(encoding="utf-8"))
        except (OSError, ValueError) as error:
            raise FewlabelError(
                f"{self.path} is a finished run whose result.json is lost. Choose another --out."
            ) from error

    def finish(self) -> None:
        """From now on nothing in the folder is written again."""
        self._state["finished"] = True
        self._save()
        shutil.rmtree(self.path / "checkpoints", ignore_errors=True)
        for leftover in self.path.rglob(PARTIAL):
            leftover.unlink()

    def _save(self) -> None:
        write_text(self.path / MARKER, json.dumps(self._state | {"seconds": self.seconds}, indent=2) + "\n")
