"""``fewlabel study``."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import fewlabel
from fewlabel.cli import options as o
from fewlabel.errors import FewlabelError

Scale = Annotated[str | None, Option(metavar="laptop|paper", help="One of the study's scales.  [default: its first]")]
_OWN_OPTIONS = {"file", "out", "scale", "only", "dry_run", "workers", "scheduler"}


def study(
    file: Annotated[
        str | None, Argument(metavar="FILE.toml", help="A study file or a ready study. Without it, list those.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="A new folder, or that of a study to go on with.")] = None,
    data: Annotated[
        list[str] | None, Option(metavar="NAME=FOLDER", help="What the file's $NAME stands for. May be repeated.")
    ] = None,
    scale: Scale = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting; [a, b] makes it an axis.")
    ] = None,
    only: Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="Keep only the runs with this value.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List the runs and estimate their time.")] = False,
    workers: Annotated[int | None, Option(metavar="N", help="Local processes.  [default: one for each GPU]")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    as_json: o.Json = False,
) -> None:
    """Compare methods, label budgets and pools over several seeds."""
    if file is None:
        _list_ready(as_json)
        return
    if out is None:
        raise FewlabelError("Give --out, the folder for the study.")
    changes = o.keywords({"assignments": assignments})
    if taken := sorted(changes.keys() & {*_OWN_OPTIONS, "data"}):
        raise FewlabelError(f"--set cannot change {taken[0]}. See 'fewlabel study --help' for its option.")
    options: dict[str, Any] = {"scale": scale, "dry_run": dry_run, "workers": workers, "scheduler": scheduler}
    with o.resumable():
        result = fewlabel.study(file, out=out, data=_folders(data or []), only=_wanted(only or []), **options | changes)
    if as_json:
        o.print_json(result)
    elif dry_run:
        _list_runs(result)
    else:
        from fewlabel.reports.study_tables import as_markdown

        typer.echo(as_markdown(result, brief=True))
    if result.get("failed"):
        raise typer.Exit(1)


def _folders(assignments: list[str]) -> dict[str, list[str]]:
    folders: dict[str, list[str]] = {}
    for assignment in assignments:
        name, _, folder = assignment.partition("=")
        if not folder:
            raise FewlabelError(f"--data takes NAME=FOLDER, such as fer2013=~/data/fer2013, not '{assignment}'.")
        folders.setdefault(name, []).append(folder)
    return folders


def _wanted(assignments: list[str]) -> dict[str, list[Any]]:
    wanted: dict[str, list[Any]] = {}
    for assignment in assignments:
        if "=" not in assignment:
            raise FewlabelError(f"--only takes KEY=VALUE, such as method=fixmatch, not '{assignment}'.")
        for key, value in o.keywords({"assignments": [assignment]}).items():
            wanted.setdefault(key, []).extend(value if isinstance(value, list) else [value])
    return wanted


def _list_ready(as_json: bool) -> None:
    from fewlabel.studies.study_file import ready_studies

    if as_json:
        o.print_json(ready_studies())
    else:
        typer.echo("\n".join(f"{name:<14}{title}" for name, title in ready_studies().items()))


def _list_runs(plan: dict[str, Any]) -> None:
    from fewlabel.runtime.progress import duration

    for run in plan["runs"]:
        if "expected_seconds" in run:
            typer.echo(f"{duration(run['expected_seconds']):>9}  {run['description']}")
        else:
            state, why = ("finished", "") if run["status"] == "finished" else ("will fail", f": {run['problem']}")
            typer.echo(f"{state:>9}  {run['description']}{why}")
    waiting = sum(run["status"] != "finished" for run in plan["runs"])
    typer.echo(
        f"{waiting:,} of {len(plan['runs']):,} runs are to do: about {duration(plan['expected_seconds'])} on one "
        f"worker, and {duration(plan['filling_seconds'])} more if the cache is empty."
    )
