"""Reading a study file: settings under their option names, a grid, and what the command line changes in them."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from fewlabel.errors import FewlabelError
from fewlabel.runtime.files import PathLike
from fewlabel.runtime.validation import validated

READY = Path(__file__).with_name("ready")
StudySource = PathLike | Mapping[str, Any]


class StudyFile(BaseModel, frozen=True, extra="forbid"):
    folder: Path
    """Where the file's relative paths start."""
    settings: dict[str, Any]
    grid: list[dict[str, Any]] = [{}]
    """Blocks, whose runs add up. Within a block, each list is an axis."""
    title: str = "Study"
    notes: list[str] = []
    data: dict[str, dict[str, Any]] = {}
    """Named groups of settings, among which a run's ``data`` chooses."""
    pools: dict[str, Any] = {}
    scale: dict[str, dict[str, Any]] = {}
    baselines: list[Literal["same-labels", "all-labels"]] = []
    reference: str | None = None
    """The method that the others are compared with."""
    published: str | None = None


_OWN_KEYS = StudyFile.model_fields.keys() - {"folder", "settings"}


def ready_studies() -> dict[str, str]:
    """The title of each study that comes with the package. Files that start with _ are their shared parts."""
    return {file.stem: _read(file)["title"] for file in sorted(READY.glob("[!_]*.toml"))}


def is_study(name: str) -> bool:
    return name.endswith(".toml") or name in ready_studies()


def read_study(source: StudySource, scale: str | None, changes: Mapping[str, Any]) -> StudyFile:
    """``changes`` beat the chosen scale's settings, and those beat the file's. A list among them is an axis."""
    file = None if isinstance(source, Mapping) else _find(source, Path.cwd())
    folder = Path.cwd() if file is None or file.parent == READY else file.parent
    written = _extended(source, folder, ()) if isinstance(source, Mapping) else _extended(_read(file), folder, (file,))
    if isinstance(written.get("grid"), Mapping):
        written["grid"] = [written["grid"]]
    own = {key: written.pop(key) for key in _OWN_KEYS & written.keys()}
    titled = {"title": file.stem} if file else {}
    (study,) = validated(titled | own | {"folder": folder, "settings": written}, [StudyFile])

    if scale is not None and scale not in study.scale:
        raise FewlabelError(f"This study has no scale '{scale}'. It has: {', '.join(study.scale) or 'none'}.")
    scaled = study.scale[scale or next(iter(study.scale))] if study.scale else {}
    return _changed(_changed(study, scaled), changes)


def _changed(study: StudyFile, changes: Mapping[str, Any]) -> StudyFile:
    changes = _plain_keys(changes)
    own = {key: changes.pop(key) for key in (_OWN_KEYS - {"data", "grid"}) & changes.keys()}
    replaced = set(changes)
    for rivals in {"steps", "minutes"}, {"labels_per_class", "label_share"}:
        replaced |= rivals if rivals & changes.keys() else set()

    def without(values: Mapping[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in _plain_keys(values).items() if key not in replaced}

    parts = {
        "settings": without(study.settings),
        "data": {name: without(values) for name, values in study.data.items()},
        "grid": [without(block) | changes for block in study.grid],
    }
    return validated(dict(study) | own | parts, [StudyFile])[0]


def _extended(written: Mapping[str, Any], folder: Path, seen: tuple[Path | None, ...]) -> dict[str, Any]:
    """A file's content over that of the file that it ``extends``. Tables merge, but for the grid."""
    written = _plain_keys(written)
    if (name := written.pop("extends", None)) is None:
        return written
    if (file := _find(str(name), folder)) in seen:
        raise FewlabelError(f"The study file {file} extends itself.")
    if file.parent not in (READY, folder):
        raise FewlabelError(f"A study extends a ready study or a file beside it, and {file} is neither.")
    base = _extended(_read(file), folder, (*seen, file))
    return _merged(base, written) | ({"grid": written["grid"]} if "grid" in written else {})


def _merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    tables = [key for key in base if isinstance(base[key], Mapping) and isinstance(over.get(key), Mapping)]
    return {**base, **over} | {key: _merged(base[key], over[key]) for key in tables}


def _plain_keys(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key.replace("-", "_"): value for key, value in values.items()}


def _find(name: PathLike, folder: Path) -> Path:
    if (file := folder / Path(name).expanduser()).is_file():
        return file.resolve()
    if (ready := READY / f"{name}.toml") in READY.iterdir():
        return ready
    listed = "".join(f"\n  {known}: {title}" for known, title in ready_studies().items())
    raise FewlabelError(f"'{name}' is neither a study file nor one of the ready studies:{listed}")


def _read(file: Any) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise FewlabelError(f"Cannot read the study file {file}: {error}") from error
