"""What all figures share: their look, and the way into a page."""

import io
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any

import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

BLUE, GREY, ORANGE, INK = "#2563b8", "#98a2b0", "#d9730d", "#4a5565"

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # the browser draws the text: small files, and any script that it has a font for
    "svg.hashsalt": "fewlabel",
    "text.parse_math": False,  # a class may be called "$5"
    "text.usetex": False,
    "font.family": "DejaVu Sans",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e9ecf1",
    "xtick.color": INK,
    "ytick.color": INK,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "legend.frameon": False,
    "lines.linewidth": 1.8,
}


def inline_svg[**Arguments](draw: Callable[Arguments, Axes]) -> Callable[Arguments, Markup]:
    """Turn a function that draws on new axes into one that returns an ``<svg>`` element."""

    @wraps(draw)
    def element(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Markup:
        text = io.StringIO()
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure = draw(*args, **kwargs).figure
            assert isinstance(figure, Figure)
            metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
            figure.savefig(text, format="svg", transparent=True, metadata=metadata)
        svg = text.getvalue()
        return Markup(svg[svg.index("<svg") :])

    return element


def new_axes(width: float = 4.4, height: float = 3.0, left: float = 0.7, bottom: float = 0.55) -> Axes:
    """Axes with fixed margins in inches, since a layout engine would draw every figure twice."""
    box = left / width, bottom / height, 1 - (left + 0.25) / width, 1 - (bottom + 0.12) / height
    return Figure(figsize=(width, height)).add_axes(box)


def percent() -> PercentFormatter:
    return PercentFormatter(1.0)
