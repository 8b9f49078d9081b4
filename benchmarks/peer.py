"""Loads semilearn 0.3.2, the peer of the benchmarks. Install it apart, and pass that folder as --peer:

pip install --no-deps --target PEER semilearn==0.3.2 progress ruamel.yaml
"""

import contextlib
import importlib.abc
import importlib.machinery
import io
import sys
import warnings
from argparse import Namespace
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from PIL import Image
from torchvision import transforms

MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
#: Packages that semilearn imports without needing them for images.
_UNUSED = {"aim", "librosa", "skimage", "tensorboard", "torchaudio", "transformers", "wandb"}


class _StandIns(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name, path, target=None):
        if name.partition(".")[0] in _UNUSED or name == "torch.utils.tensorboard":
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        return None

    def exec_module(self, module):
        module.__getattr__ = lambda name: getattr(object(), name) if name.startswith("__") else mock.MagicMock


def load(folder, device="cpu"):
    """Import and return semilearn. It moves every batch to CUDA, so on a CPU that call is made to do nothing."""
    warnings.simplefilter("ignore", FutureWarning)
    warnings.filterwarnings("ignore", message=".*CUDA.*")
    sys.path.append(str(folder))
    sys.meta_path.insert(0, stand_ins := _StandIns())
    import semilearn

    sys.meta_path.remove(stand_ins)
    if device == "cpu":
        torch.Tensor.cuda = lambda tensor, *_, **__: tensor
    torch.backends.cudnn.benchmark = True  # as its training script has it
    return semilearn


def pillow_steps(size, strong):
    """The steps of semilearn's CIFAR pipeline that work on Pillow images."""
    from semilearn.datasets.augmentation import RandAugment

    crop = transforms.RandomCrop(size, padding=size // 8, padding_mode="reflect")
    return [transforms.Resize(size), crop, transforms.RandomHorizontalFlip(), *[RandAugment(3, 5)] * strong]


def pipeline(size, strong):
    return transforms.Compose(
        [*pillow_steps(size, strong), transforms.ToTensor(), transforms.Normalize(MEAN, DEVIATION)]
    )


def algorithm(name, build_network, labelled, labels, pool, **settings):
    """One of semilearn's algorithms on uint8 arrays [N, H, W, 3], with its own data sets, loaders and optimiser.

    Settings default to those of its CIFAR-10 configurations. Only the hooks that train are kept.
    """
    from semilearn import BasicDataset
    from semilearn.core.utils import ALGORITHMS

    classes, size = int(labels.max()) + 1, labelled.shape[1]
    weak, strong = pipeline(size, strong=False), pipeline(size, strong=True)
    data = {
        "train_lb": BasicDataset(name, labelled, labels, classes, weak, False, strong),
        "train_ulb": BasicDataset(name, pool, None, classes, weak, True, strong),
        "eval": BasicDataset(name, labelled, labels, classes, weak),
        "test": None,
    }
    defaults = {argument.name.removeprefix("--"): argument.default for argument in _arguments(ALGORITHMS[name])}
    arguments = _DEFAULTS | defaults | {"algorithm": name, "num_classes": classes} | settings
    with (
        mock.patch("semilearn.core.algorithmbase.get_dataset", return_value=data),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        built = ALGORITHMS[name](Namespace(**arguments), lambda **_: build_network())
    for hook in ("EvaluationHook", "CheckpointHook", "TimerHook", "LoggingHook"):
        built._hooks.remove(built.hooks_dict.pop(hook))
    return built


def _arguments(kind):
    return kind.get_argument() if "get_argument" in vars(kind) else []


_DEFAULTS = {
    **dict.fromkeys(["save_name", "save_dir", "dataset", "num_labels", "data_dir", "gpu", "pretrain_path"]),
    **dict.fromkeys(["amp", "resume", "distributed", "use_pretrain", "use_wandb", "use_aim"], False),
    **dict.fromkeys(["use_cat", "include_lb_to_ulb"], True),
    **dict.fromkeys(["clip_grad", "rank", "num_warmup_iter", "num_eval_iter", "num_log_iter"], 0),
    **dict.fromkeys(["epoch", "world_size", "ulb_loss_ratio", "layer_decay", "num_workers"], 1),
    "batch_size": 64,
    "ema_m": 0.999,
    "eval_batch_size": 256,
    "lr": 0.03,
    "momentum": 0.9,
    "net": "",
    "optim": "SGD",
    "train_sampler": "RandomSampler",
    "uratio": 7,
    "weight_decay": 5e-4,
}


def read_class_folders(folder, size, per_class):
    """The first images of each class folder as uint8 [N, size, size, 3], and their class numbers."""
    classes = sorted(path for path in Path(folder).iterdir() if path.is_dir())
    files = [(file, label) for label, path in enumerate(classes) for file in sorted(path.iterdir())[:per_class]]
    pixels = [np.asarray(Image.open(file).convert("RGB").resize((size, size))) for file, _ in files]
    return np.stack(pixels), np.array([label for _, label in files])
