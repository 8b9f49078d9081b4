"""Train an image classifier from a few labels and many unlabelled images."""

from fewlabel.errors import FewlabelError
from fewlabel.verbs.growing import grow, spot_check, suggest
from fewlabel.verbs.inspecting import check, methods
from fewlabel.verbs.predicting import evaluate, predict
from fewlabel.verbs.training import demo, train

__all__ = ["FewlabelError", "check", "demo", "evaluate", "grow", "methods", "predict", "spot_check", "suggest", "train"]
