"""Results as Markdown tables and as a chart."""

import itertools
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path

from pydantic import BaseModel

from .measure import Row

_NEAR_TUNED = 1.15
_OVER_BARE = 10


class Results(BaseModel):
    device: str
    gpu: bool
    rows: list[Row] = []


def markdown(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (headings, ["---"] * len(headings), *rows))


def _us(time: float | None) -> str:
    return f"{time:,.0f}" if time else ""


def progress(row: Row) -> str:
    peer = f"{row.peer[0]} {row.peer[1]:.0f} = {row.ratio:.2f}x {row.verdict}" if row.peer else "no peer"
    stages = row.stages if len(row.stages) < 8 else [*row.stages[:7], "..."]
    notes = [f"{name} agrees {share:.0%}" for name, share in row.disagreements.items()]
    notes += [f"tuned {row.untuned:.0f} -> {row.tuned:.0f} {row.tuned_kernel}"] if row.untuned and row.tuned else []
    notes += [f"streams {row.gigabytes_per_second:.0f} GB/s"] if row.gigabytes_per_second else []
    times = f"{row.on_numpy:.0f}/{row.on_device:.0f}/{row.planned:.0f}"
    return f"{row.name}: {times} {row.kernel.removeprefix(row.op + '_')} {stages} | {' | '.join([peer, *notes])}"


def table(results: Results) -> str:
    headings = ("Workload", "NumPy", "Device", "Plan", "Fastest peer", "Ratio", "Target")
    return markdown(
        headings,
        (
            (
                row.name,
                *map(_us, (row.on_numpy, row.on_device, row.planned)),
                f"{row.peer[0]} {_us(row.peer[1])}" if row.peer else "",
                f"{row.ratio:.1f}×" if row.ratio else "",  # noqa: RUF001
                f"{row.target:g}×: {row.verdict}",  # noqa: RUF001
            )
            for row in results.rows
        ),
    )


def tuning_table(results: Results) -> str:
    rows = [(row.name, _us(row.untuned), _us(row.tuned), row.tuned_kernel) for row in results.rows]
    return markdown(("Workload", "Untuned", "Tuned", "Winner"), rows)


def _is_small(row: Row) -> bool:
    return row.peer is not None and row.peer[1] <= (40 if row.gpu else 200)


def losses(results: Results) -> list[Row]:
    """The workloads of some size on which a peer is more than 5% faster."""
    return [row for row in results.rows if row.peer and not _is_small(row) and row.ours > 1.05 * row.peer[1]]


def summary(results: Results) -> str:
    """Ratios by op, and the losses."""
    compared = [(row.op, row.ratio) for row in results.rows if row.ratio]
    groups = {
        op: [ratio for _, ratio in group] for op, group in itertools.groupby(sorted(compared), lambda pair: pair[0])
    }
    groups["all"] = [ratio for _, ratio in compared]
    rows = [
        (op, len(ratios), *(f"{measure(ratios):.2f}" for measure in (statistics.geometric_mean, min, max)))
        for op, ratios in groups.items()
        if ratios
    ]
    lines = [markdown(("Op", "Workloads", "Geometric mean", "Worst", "Best"), rows), ""]
    lines += [
        f"- Slower than {row.peer[0]}: {row.name}, {_us(row.ours)} against {_us(row.peer[1])}"
        for row in losses(results)
        if row.peer
    ]
    if extra := [row.ours - row.bare for row in results.rows if _is_small(row)]:
        lines.append(
            f"- Of {len(extra)} smaller workloads, {sum(each <= _OVER_BARE for each in extra)} take at most "
            f"{_OVER_BARE} µs more than their bare launches; the median excess is {statistics.median(extra):.0f} µs."
        )
    near = [row.untuned <= _NEAR_TUNED * row.tuned for row in results.rows if row.untuned and row.tuned]
    lines += [f"- The untuned choice is within 15% of the tuned on {sum(near)} of {len(near)}."] if near else []
    return "\n".join(lines).strip()


def chart(runs: Sequence[Results], target: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6 + 3 * len(runs), 1.2 + 0.27 * len(runs[0].rows)), layout="constrained")
    for panel, results in zip(figure.subplots(1, len(runs), sharey=True, squeeze=False)[0], runs, strict=True):
        rows = [row for row in results.rows if row.ratio]
        colours = [{"met": "tab:green", "memory limit": "tab:blue"}.get(row.verdict, "tab:orange") for row in rows]
        bars = panel.barh([row.name for row in rows], [row.ratio for row in rows], color=colours, log=True)
        panel.bar_label(bars, fmt="%.1f", padding=2)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set(title=results.device, xlim=(0.5, 800), ylim=(len(rows) - 0.4, -0.6))
    figure.supxlabel(
        "Times faster than the fastest peer. Green: target met. Blue: at the memory limit. Orange: missed.",
        fontsize=10,
    )
    figure.savefig(target, dpi=100)
