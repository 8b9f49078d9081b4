"""The ``fewlabel`` command: option parsing and display around the public functions."""

import atexit
import gc
import io
import signal
import sys
from contextlib import nullcontext, redirect_stdout
from typing import Annotated

import typer

from fewlabel.cli import (
    cache_commands,
    check_commands,
    evaluate_commands,
    grow_commands,
    label_commands,
    predict_commands,
    study_commands,
    train_commands,
)
from fewlabel.errors import FewlabelError, naming_memory
from fewlabel.runtime.distributed import follows
from fewlabel.runtime.files import explained
from fewlabel.runtime.process import keep_heap

app = typer.Typer(
    help="Label a folder of images with few answers, or train a classifier from a few labels.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
for command in (
    label_commands.label,
    train_commands.demo,
    train_commands.train,
    predict_commands.predict,
    evaluate_commands.evaluate,
    predict_commands.export,
    grow_commands.grow,
    grow_commands.suggest,
    grow_commands.spot_check,
    check_commands.check,
    study_commands.study,
    check_commands.methods,
):
    app.command(short_help=command.__doc__)(command)  # which is wrapped, and not cut short
app.add_typer(cache_commands.app, name="cache")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"fewlabel {version('fewlabel')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """A user's mistake exits with 2 and one message; so does a file or memory that the system will not let us use."""
    gc.set_threshold(100_000)  # importing torch makes a million lasting objects, which it would keep scanning
    atexit.register(gc.freeze)  # and once more on the way out
    keep_heap()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a scheduler's way to press Ctrl-C
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows, a pipe's encoding lacks most scripts
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with naming_memory(), redirect_stdout(io.StringIO()) if follows() else nullcontext():
            app(prog_name="fewlabel")
    except FewlabelError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {explained(error)}" if error.filename else str(error))


def _fail(message: str) -> None:
    typer.echo(f"Error: {message}", err=True)
    sys.exit(2)
