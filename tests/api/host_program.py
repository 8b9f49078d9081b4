"""A program with settings of its own that calls every verb, and prints the settings that a verb left changed."""

import csv
import gc
import json
import logging
import os
import random
import resource
import signal
import sys
import threading
import warnings

import matplotlib
import numpy as np
import torch
from PIL import Image, ImageFile
from shapes import QUICK

import fewlabel


def settings():
    return {
        "environment": dict(os.environ),
        "folder": os.getcwd(),  # noqa: PTH109
        "open files": resource.getrlimit(resource.RLIMIT_NOFILE),
        "signals": [signal.getsignal(kind) for kind in (signal.SIGINT, signal.SIGTERM)],
        "streams": (sys.stdout, sys.stderr),
        "import path": list(sys.path),
        "threads": [thread for thread in threading.enumerate() if not thread.daemon],
        "collector": (gc.isenabled(), gc.get_threshold()),
        "logging": (logging.root.manager.disable, logging.root.level, list(logging.root.handlers)),
        "warnings": list(warnings.filters),
        "csv": csv.field_size_limit(),
        "random": (random.getstate(), np.random.get_state()[1].tobytes(), torch.get_rng_state().tolist()),
        "numpy": np.geterr(),
        "torch": (torch.get_num_threads(), torch.is_grad_enabled(), torch.get_default_dtype()),
        "kernels": (torch.backends.cudnn.deterministic, torch.backends.cudnn.benchmark, torch.backends.mkldnn.enabled),
        "Pillow": (Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES),
        "matplotlib": {key: repr(value) for key, value in dict.items(matplotlib.rcParams)},
    }


def note_allocator(event, arguments):
    if event == "ctypes.dlsym" and arguments[1] == "mallopt":
        changed.append("allocator")


options = QUICK | {"unlabelled": "pool", "method": "fixmatch", "steps": 3, "held_folds": 2}
verbs = {
    "check": lambda: fewlabel.check("labelled", unlabelled="pool"),
    "train": lambda: fewlabel.train("labelled", out="run", **options),
    "predict": lambda: fewlabel.predict("run", "pool", out="predictions.csv"),
    "evaluate": lambda: fewlabel.evaluate("run", "labelled"),
    "export": lambda: fewlabel.export("run", out="model.onnx"),
    "predict from a table": lambda: fewlabel.predict("model.onnx", "predictions.csv"),
    "grow": lambda: fewlabel.grow("labelled", out="grown", **QUICK | {"unlabelled": "pool", "steps": 3}),
    "suggest": lambda: fewlabel.suggest("grown", 2, out="next.json"),
    "spot_check": lambda: fewlabel.spot_check("grown", count=2, out="sample.csv"),
    "study": lambda: fewlabel.study(options | {"labelled": "labelled"}, out="study"),
    "cache": lambda: fewlabel.cache("show"),
}

# What these do to the process as they are imported is their own affair.
import onnxscript, polars, scipy.special, scipy.stats, sklearn.metrics, torch._dynamo  # noqa: E401, E402, F401, I001

changed = []
sys.addaudithook(note_allocator)
logging.disable(logging.INFO)
csv.field_size_limit(10)
resource.setrlimit(resource.RLIMIT_NOFILE, (256, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
for verb, call in verbs.items():
    before = settings()
    call()
    changed += [f"{verb}: {name}" for name, value in settings().items() if value != before[name]]
print(json.dumps(changed))
