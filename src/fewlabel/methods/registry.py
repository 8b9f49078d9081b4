"""Methods by name."""

from fewlabel.errors import FewlabelError
from fewlabel.methods.base import Method
from fewlabel.methods.fixmatch import FixMatch
from fewlabel.methods.supervised import Supervised

METHODS: dict[str, type[Method]] = {
    "supervised": Supervised,
    "fixmatch": FixMatch,
}


def find_method(method: str | type[Method]) -> type[Method]:
    if not isinstance(method, str):
        return method
    if method.lower() not in METHODS:
        raise FewlabelError(f"Unknown method '{method}'. The methods are: {', '.join(METHODS)}.")
    return METHODS[method.lower()]
