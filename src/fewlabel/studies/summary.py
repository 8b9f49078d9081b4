"""``summary.json``: the comparisons that a study's tables and report show."""

from collections.abc import Iterator, Sequence
from statistics import mean, median
from typing import Any

from scipy import stats

from fewlabel.studies.cells import BUDGET_KEYS, Cell, counterpart, gather, paired
from fewlabel.studies.grid import shown_method
from fewlabel.studies.jobs import Job, digest
from fewlabel.studies.published import Published
from fewlabel.studies.results import Row, as_text, describe, varied_keys
from fewlabel.studies.study_file import StudyFile
from fewlabel.studies.study_folder import Record

_CONTEXT = ("data", "labelled", "test", "backbone", "size", "tune")
"""Runs that differ in one of these stand in different tables."""
_POOL = ("pool", "unlabelled")


def summarise(
    study: StudyFile, jobs: Sequence[Job], rows: Sequence[Row], records: Sequence[Record], published: Published
) -> dict[str, Any]:
    cells, varied = gather(jobs, rows), varied_keys(jobs)
    reference = shown_method(study.reference) if study.reference else _default_reference(cells)
    tables = [
        _table(_title(members[0], varied, pool), members, reference, published) for pool, members in _by_table(cells)
    ]
    finished = [row for row in rows if row["status"] == "finished"]
    findings = {finding["kind"]: finding for record in reversed(records) for finding in record.get("findings", [])}
    return {
        "title": study.title,
        "notes": study.notes,
        "reference": reference or "labels only",
        "counts": {"runs": len(rows), "finished": len(finished), "seeds": len({row["seed"] for row in rows})},
        "seconds": sum(row["seconds"] for row in finished),
        "scored_on": sorted({row["scored_on"] for row in finished} - {None}),
        "protocols": sorted({_protocol(record["plan"]) for record in records if "plan" in record}),
        "tables": [table for table in tables if table["rows"]],
        "sweeps": list(_sweeps(cells, varied)),
        "findings": list(findings.values()),
        "failed": [
            {"run": job.name, "settings": describe(job, varied)}
            for job, row in zip(jobs, rows, strict=True)
            if row["status"] == "failed"
        ],
    }


def _default_reference(cells: Sequence[Cell]) -> str | None:
    """The supervised runs; else each run's own baseline, which is None; else the first method."""
    if any(cell.method == "supervised" for cell in cells):
        return "supervised"
    return None if any(cell.values("baseline_accuracy") for cell in cells) else cells[0].method


def _protocol(plan: dict[str, Any]) -> str:
    return (
        f"{plan['backbone']} at {plan['size']} px, tune {plan['tune']}, {plan['steps']:,} steps of "
        f"{plan['batch_size']} labelled images{', class names as a prior' * plan['name_prior']}; "
        f"{plan['device']}, {plan['dtype']}"
    )


def _pool(cell: Cell) -> str | None:
    return next((cell.settings[key] for key in _POOL if key in cell.settings), None)


def _by_table(cells: Sequence[Cell]) -> Iterator[tuple[str | None, list[Cell]]]:
    """A table for each pool, with the baselines in all of them. With one method to a pool, one table holds all."""
    contexts: dict[str, list[Cell]] = {}
    for cell in cells:
        contexts.setdefault(digest([cell.settings.get(key) for key in _CONTEXT]), []).append(cell)
    for members in contexts.values():
        pools = list(dict.fromkeys(_pool(cell) for cell in members if cell.method != "supervised"))
        methods = {(_pool(cell), cell.method) for cell in members if cell.method != "supervised"}
        if len(pools) != 1 and len(methods) == len(pools):
            yield None, members
            continue
        for pool in pools:
            yield pool, [cell for cell in members if cell.method == "supervised" or _pool(cell) == pool]


def _title(cell: Cell, varied: Sequence[str], pool: str | None) -> str:
    settings = cell.settings
    named = [f"{key} {settings[key]}" for key in _CONTEXT[2 + ("data" in settings) :] if key in {*varied} & {*settings}]
    return ", ".join([settings.get("data") or settings["labelled"], *([f"{pool} pool"] if pool else []), *named])


def _row_name(cell: Cell, members: Sequence[Cell]) -> str:
    """The method, and whatever else tells this row from the others of its table."""
    alike = [other for other in members if other.method == cell.method]
    keys = [
        key
        for key, value in cell.settings.items()
        if key not in (*BUDGET_KEYS, *_POOL) and any(other.settings.get(key) != value for other in alike)
    ]
    pool = _pool(cell) if len({_pool(other) for other in members} - {None}) > 1 else None
    return ", ".join([cell.method, *([pool] if pool else []), *(f"{k}={as_text(cell.settings[k])}" for k in keys)])


def _table(title: str, members: Sequence[Cell], reference: str | None, published: Published) -> dict[str, Any]:
    members = [cell for cell in members if cell.runs]
    budgets = sorted({cell.budget for cell in members})
    rows: dict[str, list[dict[str, Any] | None]] = {}
    for cell in members:
        entries = rows.setdefault(_row_name(cell, members), [None] * len(budgets))
        entries[budgets.index(cell.budget)] = _entry(cell, members, reference, published)
    return {
        "title": title,
        "columns": [budget[2] for budget in budgets],
        "rows": [{"name": name, "cells": entries} for name, entries in rows.items()],
        "ranking": _ranking(rows),
    }


def _entry(cell: Cell, members: Sequence[Cell], reference: str | None, published: Published) -> dict[str, Any]:
    def by_seed(of: Cell | None, figure: str) -> dict[int, float]:
        return {seed: run[figure] for seed, run in (of.runs if of else {}).items() if run[figure] is not None}

    if reference is None:
        theirs = by_seed(cell, "baseline_accuracy")
    else:
        theirs = by_seed(counterpart(cell, members, reference), "accuracy")
    return {
        **{figure: cell.mean(figure) for figure in ("accuracy", "added", "added_precision", "labelled_images")},
        "deviation": cell.deviation,
        "runs": len(cell.runs),
        "seconds": median(cell.values("seconds")),  # the first run also fills the cache
        "difference": paired(by_seed(cell, "accuracy"), theirs),
        "published": published.find(cell.settings) if _at_defaults(cell) else None,
    }


def _at_defaults(cell: Cell) -> bool:
    """Papers report each method with its own settings."""
    return not cell.settings.keys() & cell.defaults.keys()


def _ranking(rows: dict[str, list[Any]]) -> dict[str, Any]:
    """By mean accuracy over the label budgets that every row has, so that no row is helped by an easier one."""
    common = [place for place, column in enumerate(zip(*rows.values(), strict=True)) if all(column)]
    ranked = []
    for name, entries in rows.items() if common else ():
        theirs = [entries[place]["published"] for place in common]
        ranked.append(
            {
                "name": name,
                "accuracy": mean(entries[place]["accuracy"] for place in common),
                "seconds": mean(entries[place]["seconds"] for place in common),
                "published": mean(figures["accuracy"] for figures in theirs) if all(theirs) else None,
            }
        )
    ranked.sort(key=lambda row: -row["accuracy"])
    both = [row for row in ranked if row["published"] is not None]
    for row in both:
        row["published_rank"] = 1 + sum(other["published"] > row["published"] for other in both)
    series = [[row[key] for row in both] for key in ("accuracy", "published")]
    agreement = float(stats.spearmanr(*series).statistic) if all(len(set(part)) > 2 for part in series) else None
    return {"columns": common, "rows": ranked, "agreement": agreement}


def _sweeps(cells: Sequence[Cell], varied: Sequence[str]) -> Iterator[dict[str, Any]]:
    """For each method and each of its numeric settings, the lines along which only that setting changes."""
    for key in (key for key in varied if key not in BUDGET_KEYS):
        lines: dict[str, dict[str, list[tuple[float, Cell]]]] = {}
        for cell in cells:
            value: Any = (cell.defaults | cell.settings).get(key)
            if cell.runs and type(value) in (int, float):
                others = digest({name: setting for name, setting in cell.settings.items() if name != key})
                lines.setdefault(cell.method, {}).setdefault(others, []).append((value, cell))
        for method, grouped in lines.items():
            swept = [sorted(line, key=lambda point: point[0]) for line in grouped.values() if len(line) > 1]
            if swept:
                yield {"method": method, "setting": key, "lines": [_line(line, swept, key) for line in swept]}


def _line(line: list[tuple[float, Cell]], lines: list[list[tuple[float, Cell]]], swept: str) -> dict[str, Any]:
    first, others = line[0][1], [other[0][1].settings for other in lines]
    hidden = {swept, *BUDGET_KEYS, *(("labelled", "test", "test_share", "subject") if "data" in first.settings else ())}
    words = [
        as_text(value) if key in ("data", "pool") else f"{key}={as_text(value)}"
        for key, value in first.settings.items()
        if key not in hidden and (key in ("data", "pool") or any(other.get(key) != value for other in others))
    ]
    points = [{"value": value, "accuracy": cell.mean("accuracy"), "deviation": cell.deviation} for value, cell in line]
    return {"name": ", ".join([*words, first.budget[2]]), "points": points}
