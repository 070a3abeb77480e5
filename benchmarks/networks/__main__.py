"""The command line of the networks' benchmarks."""

import multiprocessing
import os
import re
import statistics
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Annotated

import typer
from pydantic import BaseModel

import kernel_selector as ks

from ..report import markdown
from .contestants import DEVICE, EAGER, NUMPY, PORTABLE
from .measure import Row, measure

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, no_args_is_help=True)


class Results(BaseModel):
    device: str
    rows: list[Row] = []


@app.command()
def run(
    only: Annotated[str, typer.Option(help="A regular expression for the networks' names or groups.")] = "",
    seconds: Annotated[float, typer.Option(help="How long to repeat each timing.")] = 0.5,
    compiled: Annotated[bool, typer.Option(help="On a GPU, compile the peer, which takes a minute.")] = True,
    save: Annotated[Path | None, typer.Option(help="Keep the results as JSON.")] = None,
) -> None:
    """Check and time the networks beside their peers, on the device that KERNEL_SELECTOR_DEVICE names."""
    from .architectures import ARCHITECTURES

    info = ks.get_device().info
    chosen = [name for name, each in ARCHITECTURES.items() if re.search(only, name) or re.fullmatch(only, each.group)]
    results = Results(device=str(info))
    if info.is_cpu:
        rows = (measure(name, "f32", seconds, compiled) for name in chosen if ARCHITECTURES[name].group != "large")
    for row in rows if info.is_cpu else _side_by_side(chosen, seconds, compiled):
        results.rows.append(row)
        largest = sorted(row.by_kernel.items(), key=lambda item: -item[1])[:5]
        times = (", ".join(f"{name} {time:.0f}" for name, time in each) for each in (row.times.items(), largest))
        print(f"{row.name} {row.precision}, {row.ratio() or 0:.2f}x:", *times, sep="\n    ", flush=True)
        if save:
            save.write_text(results.model_dump_json())
    print(_tables(results))


@app.command()
def show(files: list[Path], chart: Annotated[Path | None, typer.Option(help="Draw the ratios.")] = None) -> None:
    """Print saved results as Markdown."""
    runs = [Results.model_validate_json(file.read_bytes()) for file in files]
    for results in runs:
        print(results.device, _tables(results), sep="\n", end="\n\n")
    if chart:
        _chart(runs, chart)


@app.command()
def overheads() -> None:
    """Measure yolov8n's time to its first result, the cost of a new image size, and its memory."""
    from .overheads import measure_overheads

    print(markdown(("Overhead", "Measured"), measure_overheads()))


def _side_by_side(names: list[str], seconds: float, compiled: bool) -> Iterator[Row]:
    """A process for each core prepares a network, and then they time in turn. So results come in batches."""
    jobs, cores = [(name, precision) for precision in ("f16", "f32") for name in names], os.cpu_count() or 1
    context = multiprocessing.get_context("spawn")
    for batch in (jobs[first : first + cores] for first in range(0, len(jobs), cores)):
        print("Preparing", ", ".join(map(" ".join, batch)), flush=True)
        with context.Manager() as manager, ProcessPoolExecutor(len(batch), context) as pool:
            shared = (manager.Barrier(len(batch)), manager.Lock())
            futures = {pool.submit(measure, *job, seconds, compiled, *shared): job for job in batch}
            for future in as_completed(futures):
                if error := future.exception():
                    print(f"{futures[future]} failed: {error!r}", flush=True)
                else:
                    yield future.result()


def _by_precision(results: Results) -> Iterator[tuple[str, list[Row]]]:
    for precision in ("f32", "f16"):
        if rows := [row for row in results.rows if row.precision == precision]:
            yield precision, sorted(rows, key=lambda row: (row.group != "standard", row.group, row.times[DEVICE]))


def _tables(results: Results) -> str:
    parts = []
    for precision, rows in _by_precision(results):
        ways = [way for way in (NUMPY, DEVICE, PORTABLE, EAGER) if way in rows[0].times]
        cells = (
            (
                row.name + " (unseen)" * (row.group == "unseen"),
                row.launches,
                *(f"{row.times[way]:,.0f}" for way in ways),
                *(
                    (f"{row.peer[0]} {row.peer[1]:,.0f}", f"{row.ratio():.2f}\N{MULTIPLICATION SIGN}")
                    if row.peer
                    else ("", "")
                ),
            )
            for row in rows
        )
        headings = (
            f"Network, {precision}",
            "Launches",
            *(way[0].upper() + way[1:] for way in ways),
            "Fastest peer",
            "Ratio",
        )
        means = [
            f"{label}: {statistics.geometric_mean(ratios):.2f}\N{MULTIPLICATION SIGN}."
            for label, way in (("Geometric mean", None), ("Of the portable code", PORTABLE))
            if (ratios := list(filter(None, (row.ratio(way) for row in rows))))
        ]
        parts += [markdown(headings, cells), " ".join(means)]
    return "\n\n".join(parts)


def _chart(runs: list[Results], target: Path) -> None:
    from matplotlib.figure import Figure

    panels = [
        (f"{each.device.partition(' (')[0]}\n{precision}", rows)
        for each in runs
        for precision, rows in _by_precision(each)
    ]
    figure = Figure(figsize=(4.2 * len(panels), 4.5), layout="constrained")
    for panel, (title, rows) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        ratios = {row.name: ratio for row in rows if (ratio := row.ratio())}
        colours = ["tab:green" if ratio >= 1 else "tab:orange" for ratio in ratios.values()]
        panel.bar_label(panel.barh(list(ratios), list(ratios.values()), color=colours), fmt="%.2f", padding=2)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set_title(title, fontsize=9)
        panel.invert_yaxis()
        panel.margins(x=0.15)
    figure.supxlabel("Times as fast as the fastest peer. Orange: slower than the peer.", fontsize=10)
    figure.savefig(target, dpi=100)


if __name__ == "__main__":
    app()
