"""A study's report: one page that opens offline, made from its summary alone."""

from collections.abc import Mapping
from typing import Any

from fewlabel.reports import study_figures
from fewlabel.reports.page import templates
from fewlabel.reports.study_tables import sheets


def study_page(summary: Mapping[str, Any]) -> str:
    reference = summary["reference"]
    tables = [
        table
        | {
            "sheets": list(sheets(summary, table)),
            "against_labels": study_figures.against_labels(table, reference) if len(table["columns"]) > 1 else None,
            "against_time": study_figures.against_time(table, reference) if len(table["ranking"]["rows"]) > 1 else None,
        }
        for table in summary["tables"]
    ]
    sweeps = [sweep | {"figure": study_figures.sensitivity(sweep)} for sweep in summary["sweeps"]]
    page = templates().get_template("study.html")
    return page.render(study=summary, tables=tables, sweeps=sweeps, legend_of=study_figures.legend)
