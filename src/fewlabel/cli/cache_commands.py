"""``fewlabel cache``."""

from typing import Annotated

import typer

import fewlabel
from fewlabel.cli import options as o
from fewlabel.cli.study_commands import Scale

app = typer.Typer(help="Show or clear the cache, or download weights ahead of time.", rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def _show_by_default(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        show()


@app.command()
def show(as_json: o.Json = False) -> None:
    """Where the cache lies, and what it holds."""
    from rich.filesize import decimal

    held = fewlabel.cache("show")
    if as_json:
        o.print_json(held)
        return
    typer.echo(f"{held['folder']} holds {decimal(held['bytes'])}; its limit is {decimal(held['limit'])}.")
    for part, size in held["parts"].items():
        typer.echo(f"{decimal(size):>12}  {part}")
        for source, its_size in sorted(held["sources"].items()) if part == "images" else ():
            typer.echo(f"{decimal(its_size):>12}    {source}")
    typer.echo("FEWLABEL_CACHE moves it, and FEWLABEL_CACHE_LIMIT sets the limit in GB.")


@app.command()
def clear(
    source: Annotated[str | None, typer.Argument(metavar="[SOURCE]", help="Only what came from this source.")] = None,
) -> None:
    """Delete what fewlabel has cached. That loses nothing but time."""
    from rich.filesize import decimal

    typer.echo(f"Freed {decimal(fewlabel.cache('clear', source)['freed'])}.")


@app.command()
def download(
    target: Annotated[str, typer.Argument(metavar="BACKBONE|STUDY", help="A backbone's name, auto, or a study.")],
    scale: Scale = None,
) -> None:
    """Fetch the weights that a backbone or a study needs, to work offline later."""
    typer.echo("\n".join(fewlabel.cache("download", target, scale=scale)["files"]) or "It needs no download.")
