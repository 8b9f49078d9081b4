"""A study's tables, from its summary, as Markdown and as LaTeX."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

Entry = Mapping[str, Any]

_LATEX = {mark: "\\" + mark for mark in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
}


@dataclass(frozen=True)
class TextTable:
    """A table as plain text, which each format escapes in its own way."""

    title: str
    caption: str
    header: list[str]
    rows: list[list[str]]


def sheets(summary: Mapping[str, Any], table: Mapping[str, Any]) -> Iterator[TextTable]:
    """The accuracies of one of the summary's tables, and then whatever else there is to say of its cells."""
    entries = [entry for row in table["rows"] for entry in row["cells"] if entry]
    seeds = max(entry["runs"] for entry in entries)
    beside = " In brackets, the published figure." * any(entry["published"] for entry in entries)
    spread = f": mean ± standard deviation over {seeds} seeds" if seeds > 1 else ""
    kinds: list[tuple[str, Callable[[Entry], str]]] = [
        (f"Accuracy in %{spread}.{beside}", lambda entry: _accuracy(entry, seeds)),
        (f"Points gained over {summary['reference']} with the same seed, and the 95% interval.", _difference),
        (f"Labels added, and the share of them that is right.{beside}", _added),
    ]
    for caption, text in kinds:
        rows = [[row["name"], *(text(entry) if entry else "" for entry in row["cells"])] for row in table["rows"]]
        if rows := [row for row in rows if any(row[1:])]:
            filled = [place for place, column in enumerate(zip(*rows, strict=True)) if any(column)]
            header, *rows = ([line[place] for place in filled] for line in (["Method", *table["columns"]], *rows))
            yield TextTable(table["title"], caption, header, rows)


def _accuracy(entry: Entry, seeds: int) -> str:
    text = _spread(entry) + (f", of {entry['runs']}" if entry["runs"] < seeds else "")
    return text + (f" ({_spread(entry['published'], 2)})" if entry["published"] else "")


def _spread(figures: Entry, digits: int = 1) -> str:
    deviation = figures.get("deviation")
    return f"{100 * figures['accuracy']:.{digits}f}" + ("" if deviation is None else f" ± {100 * deviation:.1f}")


def _difference(entry: Entry) -> str:
    if not (difference := entry["difference"]):
        return ""
    ends = " to ".join(f"{100 * end:+z.1f}" for end in difference["interval"] or ())
    return f"{100 * difference['mean']:+z.1f}" + (f" ({ends})" if ends else "")


def _added(entry: Entry) -> str:
    if entry.get("added") is None:
        return ""
    precision, published = entry.get("added_precision"), _added(entry.get("published") or {})
    right = "" if precision is None else f" at {precision:.1%}"
    return f"{entry['added']:,.0f}{right}" + (f" ({published})" if published else "")


def _sweep_sheets(summary: Mapping[str, Any]) -> Iterator[TextTable]:
    for sweep in summary["sweeps"]:
        values = sorted({point["value"] for line in sweep["lines"] for point in line["points"]})
        rows = []
        for line in sweep["lines"]:
            cells = {point["value"]: _spread(point) for point in line["points"]}
            rows.append([line["name"], *(cells.get(value, "") for value in values)])
        title, header = f"{sweep['method']}: {sweep['setting']}", [sweep["setting"], *(f"{v:g}" for v in values)]
        yield TextTable(title, "Accuracy in %.", header, rows)


def _all_sheets(summary: Mapping[str, Any], brief: bool = False) -> Iterator[TextTable]:
    for table in summary["tables"]:
        yield from list(sheets(summary, table))[: 1 if brief else None]
    yield from () if brief else _sweep_sheets(summary)


def as_markdown(summary: Mapping[str, Any], brief: bool = False) -> str:
    """``brief`` keeps only the accuracies."""
    lines, title = [f"# {_markdown(summary['title'])}"], None
    for sheet in _all_sheets(summary, brief):
        lines += ["", f"## {_markdown(sheet.title)}"] if title != (title := sheet.title) else []
        cells = [[_markdown(cell) for cell in row] for row in (sheet.header, *sheet.rows)]
        widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * width for width in widths])
        lines += ["", _markdown(sheet.caption), ""]
        lines += ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells]
    return "\n".join(lines) + "\n"


def as_latex(summary: Mapping[str, Any]) -> str:
    lines = [r"% Needs \usepackage{booktabs}."]
    for sheet in _all_sheets(summary):
        header, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in (sheet.header, *sheet.rows))
        lines += ["", r"\begin{table*}", r"\centering", rf"\caption{{{_latex(f'{sheet.title}. {sheet.caption}')}}}"]
        lines += [rf"\begin{{tabular}}{{l{'r' * (len(sheet.header) - 1)}}}", r"\toprule", header, r"\midrule", *rows]
        lines += [r"\bottomrule", r"\end{tabular}", r"\end{table*}"]
    return "\n".join(lines) + "\n"


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def _latex(text: str) -> str:
    return "".join(_LATEX.get(mark, mark) for mark in " ".join(text.split()))
