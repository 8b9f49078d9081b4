"""``Classifier``: training and prediction by scikit-learn's conventions."""

from __future__ import annotations

import os
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, _safe_indexing
from sklearn.utils.validation import check_is_fitted, column_or_1d

from fewlabel.api.train import train
from fewlabel.data.readers.tables import as_text
from fewlabel.errors import FewlabelError
from fewlabel.model.loaded import LoadedModel
from fewlabel.runtime.files import PathLike
from fewlabel.runtime.progress import quietly

if TYPE_CHECKING:
    from fewlabel.model.classifier import Model


class Classifier(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier of images, in which the label ``-1`` means unlabelled.

    It takes every setting of ``train``, and prints nothing unless it is ``verbose``. Once fitted it has ``classes_``,
    ``result_`` (what ``train`` returns) and ``model_`` (what ``load`` returns).
    """

    def __init__(
        self,
        *,
        minutes: float | None = None,
        steps: int | None = None,
        method: str | type | None = None,
        backbone: Any = None,
        device: str = "auto",
        balanced: bool = False,
        verbose: bool = False,
        **settings: Any,
    ) -> None:
        self.minutes, self.steps, self.method, self.backbone = minutes, steps, method, backbone
        self.device, self.balanced, self.verbose = device, balanced, verbose
        self._settings = settings

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {**super().get_params(deep), **self._settings}

    def set_params(self, **params: Any) -> Self:
        """Any other setting of ``train`` may be set too. ``fit`` refuses one that does not exist."""
        named = {key: params.pop(key) for key in self._get_param_names() if key in params}
        self._settings = self._settings | params
        super().set_params(**named)
        return self

    def fit(self, X: Any, y: Any, subjects: Any = None) -> Self:
        """``X`` holds images or their paths. ``subjects`` says who each one shows, so that checks go by person."""
        images = _images(X)
        labels = column_or_1d(np.array(y, object) if isinstance(y, list | tuple) else y, warn=True)
        for name, values in ("labels", labels), ("subjects", subjects):
            if values is not None and len(values) != len(images):
                raise FewlabelError(f"There are {len(images):,} images but {len(values):,} {name}.")
        known = (names := _names(labels)) != ""
        named = self._settings.get("classes")
        given = [*labels[known].tolist(), *([] if named is None or isinstance(named, str) else named)]
        value_of = dict(zip(_names(given), given, strict=True))

        settings: dict[str, Any] = {"baseline": False} | self.get_params(deep=False)
        del settings["balanced"], settings["verbose"]
        if taken := settings.keys() & {"out", "labelled", "unlabelled"}:
            raise FewlabelError(f"A Classifier takes no {min(taken)}. Give fit all images, with -1 for no label.")
        columns = [images, names, *([] if subjects is None else [subjects])]
        labelled = tuple(_safe_indexing(column, np.flatnonzero(known)) for column in columns) if known.any() else None
        pool = None if known.all() else _safe_indexing(images, np.flatnonzero(~known))
        with TemporaryDirectory() as folder, nullcontext() if self.verbose else quietly():
            result = train(labelled, unlabelled=pool, out=Path(folder, "run"), **settings)
            self._open(Path(folder, "run"))

        self.result_, learnt = result, self.model_.classes
        values = [value_of.get(name, name) for name in learnt]
        if any(isinstance(value, str) for value in values):
            values = [str(value) for value in values]
        self.classes_, self._columns = np.unique(values, return_index=True)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """``[images, classes_]``. With faces, a photograph is judged by its largest one."""
        check_is_fitted(self)
        images = _images(X)
        rows = [row for row in self.model_.predict(images) if row.get("face") in (None, 1)]
        if len(rows) != len(images):
            raise FewlabelError("A Classifier gives one answer for each image. For videos, use its model_.predict.")
        for place, row in enumerate(rows):
            if row["label"] is None:
                raise FewlabelError(
                    f"Image {place} cannot be classified: {row['problem']}. model_.predict goes on past such images."
                )
        names = np.array(self.model_.classes)[self._columns]
        rounded = np.array([[row[f"p_{name}"] for name in names] for row in rows])
        return rounded / rounded.sum(1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on those images that have a label."""
        from sklearn.metrics import accuracy_score

        if not len(known := np.flatnonzero((names := _names(y)) != "")):
            raise FewlabelError("None of these images has a label, so there is nothing to score.")
        guesses = _names(self.predict(_safe_indexing(_images(X), known)))
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(accuracy_score(names[known], guesses, sample_weight=weights))

    def save(self, folder: PathLike) -> None:
        """Write the model into a new folder, which ``load``, ``predict``, ``evaluate`` and ``export`` take."""
        from fewlabel.model.storage import save_model

        check_is_fitted(self)
        if Path(folder).exists() and (Path(folder).is_file() or any(Path(folder).iterdir())):
            raise FewlabelError(f"{folder} is not empty. Name a new folder.")
        save_model(self._model, Path(folder))

    def _open(self, folder: Path) -> None:
        from torch import nn

        from fewlabel.model.storage import load_model

        model = load_model(folder, self.device, self.backbone if isinstance(self.backbone, nn.Module) else None)
        self._model: Model = model.as_balanced() if self.balanced else model
        self.model_ = LoadedModel(self._model, {})

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the saved model's files, so that it opens on other hardware too."""
        state = {key: value for key, value in super().__getstate__().items() if key not in ("_model", "model_")}
        if hasattr(self, "classes_"):
            with TemporaryDirectory() as folder:
                self.save(folder)
                state["_files"] = {file.name: file.read_bytes() for file in Path(folder).iterdir()}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        files = state.pop("_files", {})
        super().__setstate__(state)
        if files:
            with TemporaryDirectory() as folder, quietly():
                for name, content in files.items():
                    Path(folder, name).write_bytes(content)
                self._open(Path(folder))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array, tags.input_tags.string = False, True, True
        return tags


def _names(labels: Any) -> np.ndarray:
    """As the model knows them, and empty for no label. Among strings, numpy makes -1 a string too."""
    names = [as_text(label).strip() for label in np.asarray(labels, object).ravel().tolist()]
    return np.array(["" if name == "-1" else name for name in names], object)


def _images(given: Any) -> Any:
    """An array of images, or a list of images or paths."""
    if isinstance(given, str | os.PathLike) or not hasattr(given, "__len__"):
        raise FewlabelError("Give a Classifier an array or a list of images, or a list of their paths.")
    if not hasattr(given, "shape"):
        return [given[place] for place in range(len(given))]
    array = np.asarray(given.detach().cpu() if hasattr(given, "detach") else given)
    if array.dtype.kind in "OU" and array.size == len(array):
        return array.ravel().tolist()
    if array.ndim < 3:
        raise FewlabelError(
            f"An array of shape {array.shape} holds no images. Reshape it to (images, height, width), or to "
            "(images, height, width, 3)."
        )
    # Grey images that are 1, 3 or 4 pixels wide would look like one image with channels.
    return array[..., None] if array.ndim == 3 and array.shape[2] <= 4 else array
