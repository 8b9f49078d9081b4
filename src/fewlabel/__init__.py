"""Train an image classifier from a few labels and many unlabelled images."""

from fewlabel.errors import FewlabelError
from fewlabel.verbs.caching import cache
from fewlabel.verbs.exporting import export
from fewlabel.verbs.growing import grow, spot_check, suggest
from fewlabel.verbs.inspecting import check, methods
from fewlabel.verbs.predicting import evaluate, predict
from fewlabel.verbs.studying import study
from fewlabel.verbs.training import demo, train

__all__ = [
    "FewlabelError",
    "cache",
    "check",
    "demo",
    "evaluate",
    "export",
    "grow",
    "methods",
    "predict",
    "spot_check",
    "study",
    "suggest",
    "train",
]
