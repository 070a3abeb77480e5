"""The `kernel-selector` command."""

import importlib.metadata
import sys
from typing import Annotated

import typer

from ..core.errors import KernelSelectorError, UnknownKernelError
from .check import check
from .demo import demo
from .inspection import devices, explain, list_kernels, source
from .models import bench, run
from .new import new
from .report import report
from .terminal import printable, say
from .tune import tune

app = typer.Typer(
    help="Run ONNX models; and select, inspect, check and tune OpenCL kernels.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("list")(list_kernels)
for command in (demo, devices, run, bench, explain, source, check, new, tune, report):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        say(f"kernel-selector {importlib.metadata.version('kernel-selector')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        app()
    except (KernelSelectorError, OSError) as error:
        hint = "\nA kernel in a script of your own needs --load SCRIPT.py" * isinstance(error, UnknownKernelError)
        sys.exit(f"error: {printable(str(error))}{hint}")
