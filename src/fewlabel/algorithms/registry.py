"""Methods by name, or from a user's own file."""

import hashlib
import sys
import traceback
from pathlib import Path
from types import ModuleType

from fewlabel.algorithms.base import Method, MethodSettings
from fewlabel.algorithms.ccssl import CCSSL
from fewlabel.algorithms.comatch import CoMatch
from fewlabel.algorithms.fixmatch import FixMatch
from fewlabel.algorithms.flexmatch import FlexMatch
from fewlabel.algorithms.freematch import FreeMatch
from fewlabel.algorithms.mean_teacher import MeanTeacher
from fewlabel.algorithms.mixmatch import MixMatch
from fewlabel.algorithms.noisy_student import NoisyStudent
from fewlabel.algorithms.pi_model import PiModel
from fewlabel.algorithms.pseudo_label import PseudoLabel
from fewlabel.algorithms.remixmatch import ReMixMatch
from fewlabel.algorithms.self_training import SelfTraining
from fewlabel.algorithms.softmatch import SoftMatch
from fewlabel.algorithms.solved import Linear, Transductive
from fewlabel.algorithms.supervised import Supervised
from fewlabel.algorithms.temporal_ensembling import TemporalEnsembling
from fewlabel.algorithms.uda import UDA
from fewlabel.algorithms.unmixmatch import UnMixMatch
from fewlabel.algorithms.vat import VAT
from fewlabel.errors import FewlabelError

METHODS: dict[str, type[Method]] = {
    "supervised": Supervised,
    "pi-model": PiModel,
    "pseudo-label": PseudoLabel,
    "mean-teacher": MeanTeacher,
    "vat": VAT,
    "uda": UDA,
    "mixmatch": MixMatch,
    "remixmatch": ReMixMatch,
    "fixmatch": FixMatch,
    "flexmatch": FlexMatch,
    "comatch": CoMatch,
    "ccssl": CCSSL,
    "temporal-ensembling": TemporalEnsembling,
    "freematch": FreeMatch,
    "softmatch": SoftMatch,
    "unmixmatch": UnMixMatch,
    "self-training": SelfTraining,
    "noisy-student": NoisyStudent,
}

SOLVED: dict[str, type[Method]] = {"linear": Linear, "transductive": Transductive}
"""Only for ``--tune head``."""


def find_method(method: str | type[Method]) -> type[Method]:
    """A method by its name, as ``file.py:Class``, or as the class itself."""
    if isinstance(method, str) and method.lower() in (known := METHODS | SOLVED):
        return known[method.lower()]
    if isinstance(method, str) and not method.rpartition(":")[0].endswith(".py"):
        raise FewlabelError(
            f"Unknown method '{method}'. The methods are: {', '.join(known)}. Give one of your own as file.py:Class."
        )
    found, name = own_class(method, Method), method if isinstance(method, str) else repr(method)
    if found.loss is Method.loss:
        raise FewlabelError(f"{name} has no loss(self, step) of its own.")
    if not (isinstance(found.Settings, type) and issubclass(found.Settings, MethodSettings)):
        raise FewlabelError(f"The Settings of {name} must be a subclass of MethodSettings or PoolSettings.")
    return found


def own_class[Base](given: str | type, base: type[Base]) -> type[Base]:
    """A user's subclass of ``base``, given as ``file.py:Class`` or as itself."""
    found: object = given
    if isinstance(given, str):
        file, _, name = given.rpartition(":")
        if (found := getattr(_run(Path(file).expanduser()), name, None)) is None:
            raise FewlabelError(f"{file} defines no class '{name}'.")
    if not (isinstance(found, type) and issubclass(found, base)):
        raise FewlabelError(f"{given} is not a subclass of {base.__module__}.{base.__name__}.")
    return found


def _run(file: Path) -> ModuleType:
    """Run the file once for each content that it has. An import would leave bytecode in the user's folder."""
    try:
        source = file.read_bytes()
    except OSError as error:
        raise FewlabelError(f"Cannot read the file {file}: {error.strerror}.") from error
    name = f"fewlabel_method_{hashlib.sha256(source).hexdigest()[:16]}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(file)
        try:
            exec(compile(source, file, "exec"), vars(module))
        except Exception as error:
            del sys.modules[name]
            lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
            where = f" in line {lines[-1]}" if lines else ""
            raise FewlabelError(f"The file {file} failed{where}: {type(error).__name__}: {error}") from error
    return sys.modules[name]
