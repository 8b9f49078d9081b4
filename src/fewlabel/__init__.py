"""Train an image classifier from a few labels and many unlabelled images."""

from typing import TYPE_CHECKING

from fewlabel.api.cache import cache
from fewlabel.api.check import check, methods
from fewlabel.api.evaluate import evaluate
from fewlabel.api.export import export
from fewlabel.api.grow import grow, spot_check, suggest
from fewlabel.api.label import label
from fewlabel.api.predict import load, predict
from fewlabel.api.study import study
from fewlabel.api.train import demo, train
from fewlabel.errors import FewlabelError

if TYPE_CHECKING:
    from fewlabel.api.estimator import Classifier

__all__ = [
    "Classifier",
    "FewlabelError",
    "cache",
    "check",
    "demo",
    "evaluate",
    "export",
    "grow",
    "label",
    "load",
    "methods",
    "predict",
    "spot_check",
    "study",
    "suggest",
    "train",
]


def __getattr__(name: str) -> type:
    if name != "Classifier":
        raise AttributeError(f"module 'fewlabel' has no attribute '{name}'")
    from fewlabel.api.estimator import Classifier  # importing scikit-learn takes most of a second

    return Classifier
