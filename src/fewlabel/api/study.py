"""``study``."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewlabel.api.grow import grow
from fewlabel.api.train import train
from fewlabel.errors import FewlabelError, naming_memory
from fewlabel.runtime.cache_files import within_limit
from fewlabel.runtime.files import PathLike
from fewlabel.runtime.process import many_open_files

if TYPE_CHECKING:
    from fewlabel.studies.published import Published
    from fewlabel.studies.runner import Conductor
    from fewlabel.studies.study_file import StudyFile

Folders = Mapping[str, PathLike | Sequence[PathLike]]


@naming_memory()
@many_open_files()
def study(
    file: PathLike | Mapping[str, Any],
    *,
    out: PathLike,
    data: Folders | None = None,
    scale: str | None = None,
    only: Mapping[str, Any] | None = None,
    dry_run: bool = False,
    workers: int | None = None,
    scheduler: Any = None,
    **settings: Any,
) -> dict[str, Any]:
    """Carry out a grid of runs in the folder ``out``, and write its tables and report there.

    ``file`` is a TOML file, a ready study's name, or the same content as a dict. ``data`` gives a folder to each of
    its ``$names``. Any setting is a keyword that beats the file's, and a list makes it an axis. ``scheduler`` is a
    Dask address, client or cluster. The same call again does only the runs that have not finished.

    Returns the content of ``summary.json``, with the rows of ``results.csv`` as ``runs``. A ``dry_run`` writes
    nothing, and returns ``runs`` with ``expected_seconds``.
    """
    from fewlabel.runtime.distributed import refuse_several
    from fewlabel.runtime.progress import say
    from fewlabel.studies.executors import open_executor
    from fewlabel.studies.grid import expand
    from fewlabel.studies.published import Published
    from fewlabel.studies.runner import Conductor
    from fewlabel.studies.study_file import read_study
    from fewlabel.studies.study_folder import StudyFolder

    refuse_several("A study")
    described = read_study(file, scale, settings)
    grid = expand(described, located(data or {}), only or {})
    if grid.missing:
        needed = " ".join(f"--data {name}=FOLDER" for name in sorted(grid.missing))
        if not grid.jobs:
            raise FewlabelError(f"No run of this study has its data. Give some of: {needed}")
        say(f"Left out: the runs that need {needed}")
    published, folder = Published.read(described.published, described.folder), StudyFolder(Path(out))

    with open_executor(workers, scheduler) as executor:
        conductor = Conductor(grid.jobs, folder, executor)
        if dry_run:
            return conductor.rehearse()
        with within_limit(), folder.claimed():
            conductor.run({"train": train, "grow": grow})
            result = _conclude(conductor, described, published)
    if failed := result["failed"]:
        say(f"Runs that failed: {len(failed):,}. See {Path(out) / 'logs'}. The same command tries them again.")
    say(f"Results: {Path(out) / 'results.csv'}\nReport: {Path(out) / 'report.html'}")
    return result


def located(data: Folders) -> dict[str, list[str]]:
    """These paths start from the working folder, not from the study file."""
    from fewlabel.runs.request import with_paths_from

    listed = {name: [paths] if isinstance(paths, str | os.PathLike) else list(paths) for name, paths in data.items()}
    return {name: with_paths_from({"labelled": paths}, Path.cwd())["labelled"] for name, paths in listed.items()}


def _conclude(conductor: Conductor, described: StudyFile, published: Published) -> dict[str, Any]:
    from fewlabel.reports.study_page import study_page
    from fewlabel.reports.study_tables import as_latex, as_markdown
    from fewlabel.studies.results import result_rows, write_results
    from fewlabel.studies.summary import summarise

    rows = result_rows(conductor.jobs, conductor.records)
    write_results(conductor.folder, rows)
    records = [record for record in conductor.records.values() if record]
    summary = summarise(described, conductor.jobs, rows, records, published)
    conductor.folder.publish_text("summary.json", json.dumps(summary, indent=2) + "\n")
    for name, render in ("tables.md", as_markdown), ("tables.tex", as_latex), ("report.html", study_page):
        conductor.folder.publish_text(name, render(summary))
    return summary | {"runs": rows}
