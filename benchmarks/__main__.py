"""The command line of the benchmarks."""

import enum
import re
from pathlib import Path
from typing import Annotated

import typer

import kernel_selector as ks

from . import report, suites
from .measure import Streams, Timer, measure, tune
from .overheads import overheads

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, no_args_is_help=True)
app.command()(overheads)


class Suite(enum.StrEnum):
    standard = enum.auto()
    relatives = enum.auto()
    sweep = enum.auto()


@app.command()
def run(
    suite: Annotated[Suite, typer.Argument()] = Suite.standard,
    only: Annotated[str, typer.Option(help="A regular expression for the workloads' names.")] = "",
    seed: Annotated[int, typer.Option(help="The sweep's seed.")] = 0,
    each: Annotated[int, typer.Option(help="The sweep's workloads per op.")] = 20,
    seconds: Annotated[float, typer.Option(help="How long to repeat each timing.")] = 0.3,
    compiled: Annotated[bool, typer.Option(help="On a GPU, add torch.compile as a peer.")] = True,
    budget: Annotated[float, typer.Option("--tune", help="Also run ks.tune with this many seconds.")] = 0,
    configurations: Annotated[bool, typer.Option(help="Also time every suited kernel and option.")] = False,
    save: Annotated[Path | None, typer.Option(help="Keep the results as JSON.")] = None,
) -> None:
    """Time the ops beside their peers, on the device that KERNEL_SELECTOR_DEVICE names."""
    device = ks.get_device()
    timer = Timer(seconds, not device.info.is_cpu)
    streams = None if suite is Suite.sweep else Streams(device, timer)
    results = report.Results(device=str(device.info), gpu=timer.gpu)
    print(f"{results.device}. NumPy/device/plan times in us:")
    for workload in suites.sweep(seed, each) if suite is Suite.sweep else getattr(suites, suite)():
        if re.search(only, workload.name):
            results.rows.append(measure(workload, timer, streams, compiled, configurations))
            if budget:
                tune(results.rows[-1], workload, budget)
            print(report.progress(results.rows[-1]), flush=True)
            if save:
                save.write_text(results.model_dump_json())
    print(f"\n{report.summary(results) if suite is Suite.sweep else report.table(results)}")


@app.command()
def show(files: list[Path], chart: Annotated[Path | None, typer.Option(help="Draw the ratios.")] = None) -> None:
    """Print saved results as Markdown."""
    runs = [report.Results.model_validate_json(file.read_bytes()) for file in files]
    for results in runs:
        tuned = [report.tuning_table(results)] if any(row.tuned for row in results.rows) else []
        print(results.device, report.table(results), *tuned, report.summary(results), sep="\n\n", end="\n\n")
    if chart:
        report.chart(runs, chart)


app()
