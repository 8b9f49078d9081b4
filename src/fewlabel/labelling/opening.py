"""From what a user asked for to a loop: in a new folder, in one that holds answers, or from a finished run."""

import json
import os
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from fewlabel.annotation.check_files import LABELS, keys_of
from fewlabel.data.labels.answers import OTHER
from fewlabel.data.labels.names import class_list, folded, match_names
from fewlabel.data.readers.sources import path_of
from fewlabel.data.readers.tables import RelativePaths
from fewlabel.errors import FewlabelError
from fewlabel.labelling import classes
from fewlabel.labelling.collection import Collection, Listed
from fewlabel.labelling.loop import Loop
from fewlabel.labelling.settings import DEFAULT_GOAL, FIXED, READING, LabelSettings, settings_of
from fewlabel.labelling.sitting import Sitting
from fewlabel.labelling.store import FILE, Store
from fewlabel.runs.folder import read_result
from fewlabel.runs.sources import as_sources
from fewlabel.runtime.files import MARKER, PARTIAL, PathLike, write_text
from fewlabel.runtime.locks import is_unused, locked
from fewlabel.runtime.progress import listed
from fewlabel.runtime.shell import command

BESIDE_A_RUN = "labelling"
"""The folder within a run that a sitting from it takes, unless it is given another."""

_EACH_TIME = ("accuracy", "precision", "descriptions", "add_classes", "device", "dtype")  # not remembered as given
_SOURCES = ("images", "labelled")


@contextmanager
def opened(images: Any, labelled: Any, out: PathLike | None, values: Mapping[str, Any]) -> Iterator[Loop]:
    """A command that is refused leaves no folder behind."""
    settings_of(values)
    named = as_sources([] if labelled is None else labelled, images)
    asked = {"images": named.unlabelled, "labelled": named.labelled, "values": dict(values), "role": "input"}
    folder, request, tried = _located(asked, out)
    if not (folder / FILE).is_file() and not is_unused(folder):
        raise FewlabelError(
            f"{folder} is in use, and holds no answers to go on from. Give --out a new or empty folder."
        )
    with ExitStack() as stack:

        def claimed() -> Store:
            stack.enter_context(locked(folder))
            return stack.enter_context(closing(Store(folder / FILE)))

        store = claimed() if (folder / FILE).is_file() else None
        saved = store.note("request") if store else None
        is_whole = request["images"] and (request["labelled"] or "classes" in values)
        if store and is_whole and store.is_blank() and saved != _remembered(request, folder):
            store.clear()  # so that a command with a slip in it can be corrected
            saved = None
        request = _with_remembered(request, saved, folder)
        own, data = settings_of(request["values"])
        known = [one.name for one in store.classes] if store else []
        if not (data.classes or request["labelled"] or known):
            raise FewlabelError("Name the classes, as in --classes hat,shoes,dress, or give labels with --labelled.")
        reading = data.model_copy(update={"add_classes": (*data.add_classes, *known)})
        found = Listed.of(request["images"], request["labelled"], reading, request["role"])
        names = {*class_list(data.classes), *found.classes, *class_list(data.add_classes)}
        if not known and len(names) < 2:
            raise FewlabelError(
                f"At least two classes are needed. To find one kind of image, add '{OTHER}' as the second."
            )
        store = store or claimed()
        with store.together():
            collection = Collection(found, store, folder)
            added = _settle_classes(store, sorted(names), class_list(data.add_classes), own, folder)
            goal = own.goal or (None if store.note("goal") else DEFAULT_GOAL)
            store.set_notes(**{"goal": [goal.kind, goal.level]} if goal else {}, request=_remembered(request, folder))
            store.set_notes(tried=(tried := max(tried, found.tried, store.note("tried", 0))))
            loop = Loop(folder, Sitting(store, collection, own, tried))
            if added:
                loop.withdraw()
        write_text(folder / MARKER, "A folder of fewlabel label.\n")
        for leftover in folder.rglob(PARTIAL):
            leftover.unlink()
        stack.callback(loop.workers.stop)
        yield loop


def _located(request: dict[str, Any], out: PathLike | None) -> tuple[Path, dict[str, Any], int]:
    """The folder to work in, and what a run that is named in place of images adds to the request."""
    images = request["images"]
    named = Path(images[0]).expanduser() if len(images) == 1 and isinstance(images[0], str | os.PathLike) else None
    if named and (named / FILE).is_file():
        if out is not None and Path(out).resolve() != named.resolve():
            raise FewlabelError(
                f"{named} holds answers. Go on there, without --out, or give its {LABELS} as --labelled."
            )
        return named, request | {"images": []}, 0
    if named and (named / MARKER).is_file():
        folder = named / BESIDE_A_RUN if out is None else Path(out)
        return folder, *_of_run(named, request)
    if out is None:
        if named:
            path_of(named)  # which refuses one that does not exist
        raise FewlabelError("Name a folder for the answers and the labels, with --out.")
    if Path(out).resolve() in [path_of(source) for name in _SOURCES for source in request[name]]:
        raise FewlabelError(f"{out} is an input of this command. Give --out a new or empty folder.")
    return Path(out), request, 0


def _of_run(run: Path, request: dict[str, Any]) -> tuple[dict[str, Any], int]:
    """Its pool, its classes, and the labels that it trained on. A grown run's answers are among those."""
    result = read_result(run)
    try:
        saved = tomllib.loads((run / "settings.toml").read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise FewlabelError(f"Cannot read the settings of the run {run}: {error}") from error
    if not (sources := saved.get("unlabelled") or saved.get("labelled")):
        raise FewlabelError(
            f"The run {run} got its images from Python. Pass them again, with {run / 'labelled.csv'} as labelled=."
        )
    inherited = {key: saved[key] for key in saved.keys() & {"faces", "fps", "pixel_range", "descriptions"}}
    if "unlabelled" not in saved:  # the pool lies within a source that may need these to be read
        inherited |= {
            key: saved[key] for key in saved.keys() & READING - {"rename_classes", "merge_classes", "drop_classes"}
        }
    inherited |= {"classes": result["classes"]}
    labels = run / (LABELS if (run / LABELS).is_file() else "labelled.csv")
    has_labels = result["counts"]["labelled"] or result["counts"].get("asked")
    return {
        "images": [run / str(source) for source in as_sources(sources).labelled],
        "labelled": [labels] * bool(has_labels) + request["labelled"],
        "values": request["values"],
        "inherited": inherited,
        "role": "pool",
    }, result.get("precision", {}).get("attempts", 0)


def _with_remembered(request: dict[str, Any], saved: dict[str, Any] | None, folder: Path) -> dict[str, Any]:
    """What is given now beats what was given before, which stands in for whatever is not."""
    if saved is None:
        if not request["images"]:
            raise FewlabelError("Name the images to label.")
        return request | {"values": request.get("inherited", {}) | request["values"]}
    values = saved["values"] | request["values"]
    old, new = ({key: value for part in settings_of(each) for key, value in part} for each in (saved["values"], values))
    if changed := [key for key in FIXED if old.get(key) != new.get(key)]:
        raise FewlabelError(
            f"{folder} was begun with {changed[0]} = {old[changed[0]]}. Leave that as it is, or start again with a "
            f"new --out and --labelled {folder / LABELS}."
        )
    merged = request | {"values": values, "role": request["role"] if request["images"] else saved["role"]}
    for name in (name for name in _SOURCES if not request[name]):
        if saved[name] is None:
            raise FewlabelError(f"{folder} got images from Python. Pass them again, as you did the first time.")
        merged[name] = keys_of(folder, saved[name]).tolist()
    return merged


def _remembered(request: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Paths are relative, so that the folder can move along with the images."""
    values = {key: value for key, value in request["values"].items() if key not in _EACH_TIME}
    typed = {key: value for part in settings_of(values) for key, value in json.loads(part.model_dump_json()).items()}
    if values.get("images"):
        typed["images"] = str(Path(typed["images"]).resolve())
    saved: dict[str, Any] = {"values": {key: typed[key] for key in values}, "role": request["role"]}
    for name in _SOURCES:
        paths = [path_of(source) for source in request[name]]
        saved[name] = None if None in paths else [RelativePaths(folder)(path) for path in paths if path]
    return saved


def _settle_classes(
    store: Store, names: list[str], adding: list[str], settings: LabelSettings, folder: Path
) -> list[str]:
    """Returns the classes that joined earlier ones. A slip must not do that, since it withdraws a promise."""
    names, later = [name for name in names if folded(name) != OTHER], list[str]()
    if store.classes:
        known = match_names(names, [*store.former_names(), *(one.name for one in store.classes)])
        later = [name for name in names if name not in known]
        if strange := [name for name in later if name not in adding]:
            raise FewlabelError(
                f"{folder} has the classes {listed([one.name for one in store.classes])}, and not '{strange[0]}'. "
                f"To add it, use the page or {command('--set', f'add_classes={strange[0]}')}."
            )
    for name in later if store.classes else names:
        store.add_class(classes.new_name(name, [one.name for one in store.classes]))
    places = store.former_names() | {one.name: place for place, one in enumerate(store.classes)}
    matches = match_names(settings.descriptions, list(places))
    for name, text in settings.descriptions.items():
        if name not in matches:
            raise FewlabelError(f"descriptions has '{name}', which is no class. There are: {listed(list(places))}.")
        store.edit_class(places[matches[name]], store.classes[places[matches[name]]].name, classes.description_of(text))
    return later
