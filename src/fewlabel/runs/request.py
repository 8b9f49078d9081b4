"""What the user asked for: options over a settings file, checked all at once."""

import hashlib
import inspect
import os
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel
from torch import nn

from fewlabel.algorithms.registry import METHODS
from fewlabel.data.listing import Listing, Sources, list_sources
from fewlabel.data.readers.published.downloads import names_a_download
from fewlabel.errors import FewlabelError
from fewlabel.networks.backbones import OWN_MODULE, is_weights_folder
from fewlabel.networks.small import SMALL_BACKBONES
from fewlabel.recipes.options import Options
from fewlabel.runs.sources import as_sources
from fewlabel.runtime.files import PathLike, file_digest

SOURCE_KEYS = ("labelled", "unlabelled", "validation", "test")
_CODE_KEYS = ("method", "recipe")


@dataclass(frozen=True, kw_only=True)
class Request(Options):
    sources: Sources

    def verb_values(self) -> dict[str, Any]:
        """The verb's own settings, with their defaults."""
        if self.verb is None:
            return {}
        given = {key: value for key, value in self.values.items() if key in self.verb.model_fields}
        return self.verb.model_validate(given).model_dump(mode="json", exclude_none=True)

    def identity(self) -> dict[str, Any]:
        """What must be the same for a run to be resumed. Equal values are equal however they were written."""
        settings = self.before_planning()
        flat = settings.flat() | self.verb_values() | {"minutes": settings.run.minutes}
        return {key: flat.get(key) for key in sorted(self.values)}

    def code(self) -> dict[str, str]:
        """Digests of the user's own method, recipe and network, which the settings know only by name."""
        digests = {key: code_digest(self.values.get(key, "")) for key in _CODE_KEYS}
        digests |= {key: _class_digest(given) for key, given in self.classes.items()}
        if self.own is not None:
            digests["network"] = _network_digest(self.own, self.before_planning().tuning.cached)
        return {part: digest for part, digest in digests.items() if digest}

    def listing(self) -> Listing:
        settings = self.before_planning()
        return list_sources(self.sources, settings.data, settings.run.seed)

    def source_paths(self) -> dict[str, Any]:
        """The sources for a settings file, but for those that lie in memory."""
        named: dict[str, Any] = {}
        for key in SOURCE_KEYS:
            source = getattr(self.sources, key)
            several = key in ("labelled", "unlabelled")
            listed = source if several else [source]
            if listed and all(isinstance(one, str | os.PathLike) for one in listed):
                paths = [_located(one, Path.cwd()) for one in listed]
                named[key] = paths if several else paths[0]
        return named


def make_request(
    options: Mapping[str, Any], config: PathLike | None = None, verb: type[BaseModel] | None = None
) -> Request:
    """``options`` holds sources and settings. One that is None is not given, and the others beat the file's."""
    given = {key: value for key, value in options.items() if value is not None}
    from_file = read_config(Path(config)) if config else {}
    if given.keys() & {"minutes", "steps"}:
        from_file = {key: value for key, value in from_file.items() if key not in ("minutes", "steps")}
    values = from_file | given
    if values.get("classes"):
        values.setdefault("labelled", [])
    sources = as_sources(*(values.pop(key, None) for key in SOURCE_KEYS))

    own = values["backbone"] if isinstance(values.get("backbone"), nn.Module) else None
    if "backbone" in values:
        values["backbone"] = OWN_MODULE if own is not None else _backbone_name(values["backbone"])
    classes = {key: values[key] for key in _CODE_KEYS if inspect.isclass(values.get(key))}
    for key in values.keys() & _CODE_KEYS:
        ours = (name for name, known in METHODS.items() if known is values[key])
        values[key] = next(ours, values[key].__name__) if key in classes else _code_name(values[key], Path.cwd())
    request = Request(sources=sources, values=values, own=own, classes=classes, verb=verb)
    request.before_planning()  # refuses bad ones before any work
    return request


def code_digest(method: str) -> str | None:
    """Of the file that a method or a recipe is in, if it is named as ``file.py:Class``."""
    file = method.rpartition(":")[0]
    return file_digest(Path(file)) if file else None


def _class_digest(method: type) -> str | None:
    """Of its functions, since a notebook keeps the source of those but not of a class."""
    with suppress(OSError):  # nor does a plain prompt keep any
        sources = [inspect.getsource(part) for part in vars(method).values() if inspect.isfunction(part)]
        return None if method in METHODS.values() else hashlib.sha256(repr(sources).encode()).hexdigest()
    return None


def _network_digest(network: nn.Module, frozen: bool) -> str:
    """Weights count only where they are frozen: a script draws those of a new network afresh each time."""
    layers = [(type(layer).__name__, getattr(layer, "stride", None)) for layer in network.modules()]
    digest = hashlib.sha256(repr(layers).encode())
    for tensor in (*network.parameters(), *network.buffers()):
        digest.update(repr(tensor.shape).encode())
        if frozen:
            digest.update(tensor.detach().cpu().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _located(name: Any, folder: Path) -> str:
    """An absolute path if ``name`` is one that exists from ``folder``. It may also name a backbone or a data set."""
    path = folder / Path(str(name)).expanduser()
    is_name = name in SMALL_BACKBONES or names_a_download(str(name), folder)
    return str(path.resolve()) if path.exists() and not is_name else str(name)


def _backbone_name(backbone: Any) -> str:
    return _located(backbone, Path.cwd()) if is_weights_folder(os.path.expanduser(backbone)) else str(backbone)  # noqa: PTH111


def _code_name(method: Any, folder: Path) -> str:
    file, _, name = str(method).rpartition(":")
    return f"{_located(file, folder)}:{name}" if file else name.lower()


def read_config(file: Path) -> dict[str, Any]:
    """Paths in a settings file are relative to it."""
    try:
        written = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise FewlabelError(f"Cannot read the settings file {file}: {error}") from error
    return with_paths_from({key.replace("-", "_"): value for key, value in written.items()}, file.parent)


def with_paths_from(written: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Settings as a file in ``folder`` holds them, with their paths made absolute."""
    values = dict(written)
    for key in values.keys() & {*SOURCE_KEYS, "images", "backbone"}:
        value = values[key]
        several = isinstance(value, list)
        values[key] = [_located(one, folder) for one in value] if several else _located(value, folder)
    for key in values.keys() & _CODE_KEYS:
        values[key] = _code_name(values[key], folder)
    return values
