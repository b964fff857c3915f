"""Results as text, and as the table and chart of docs/performance.md."""

import os
import platform
import re
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from benchmarks.job import US, Job
from benchmarks.measure import Cost, Result

DOCS = Path(__file__).resolve().parents[2] / "docs"
START, END = "<!-- benchmark: start -->", "<!-- benchmark: end -->"
_HEAD = ["Job", US, "Beside", "Time ratio", "Memory ratio"]
FOR_USERS = (
    "sorted merge, CSV",
    "sorted merge, JSON Lines",
    "diff, untidy",
    *(f"TPC-H {task}, {format}" for format in ("CSV", "Parquet") for task in ("diff", "join", "sort", "group")),
    "TPC-H dedupe, CSV",
    "TPC-H CSV to Parquet",
    "TPC-H diff, Polars frames",
    "as-of join",
    "match, TPC-H lines summed against their orders",
    "match, a million payments of 100 amounts",
)


def paragraph(result: Result) -> str:
    lines = [f"  {name:<14}{_cost(cost)}" for name, cost in result.costs.items()]
    lines += [f"  {name:<14}skipped: it is not installed" for name in result.skipped]
    if ratios := result.ratios:
        lines.append(f"  {'ratio':<14}{ratios.seconds:.2f} of the time, {ratios.megabytes:.2f} of the memory")
    return "\n".join([result.job.name, *lines, f"  {'target':<14}{_targets(result)}"])


def write_docs(results: Sequence[Result], jobs: Sequence[Job]) -> None:
    """Replace the rows of the jobs that have run, and keep the others."""
    page = DOCS / "performance.md"
    text = page.read_text()
    lines = text.partition(START)[2].partition(END)[0].splitlines()
    earlier = [line[2:-2].split(" | ") for line in lines if line.startswith("| ")]
    by_name = {row[0]: row for row in (*earlier, *map(_row, results))}
    rows = [by_name[name] for name in FOR_USERS if name in by_name]
    table = "\n".join(f"| {' | '.join(row)} |" for row in (_HEAD, ["---"] * len(_HEAD), *rows))
    chart = "![Our time and memory over the fastest peer's](images/performance.svg)"
    section = "\n\n".join([START, f"`scripts/benchmark --write-docs` on {_machine()}.", table, chart, END])
    page.write_text(re.sub(f"{START}.*{END}", lambda _: section, text, flags=re.DOTALL))
    with_peers = {job.name for job in jobs if any(contender.needs for contender in job.contenders)}
    ratios = {row[0]: Cost(float(row[3]), float(row[4])) for row in rows if row[0] in with_peers and row[3]}
    _draw(ratios, DOCS / "images" / "performance.svg")


def _cost(cost: Cost) -> str:
    time = f"{cost.seconds * 1000:.0f} ms" if cost.seconds < 0.1 else f"{cost.seconds:.2f} s"
    return f"{time}, {cost.megabytes:,.0f} MB"


def _targets(result: Result) -> str:
    job = result.job
    targets = [
        ("ratio {:g}", job.most_ratio, result.ratios and result.ratios.seconds),
        ("{:g} s", job.most_seconds, result.ours.seconds),
        ("{:g} MB", job.most_megabytes, result.ours.megabytes),
    ]
    return ", ".join(
        ("MISSED: {}" if found and found > most else "{}").format(form.format(most))
        for form, most, found in targets
        if most
    )


def _row(result: Result) -> list[str]:
    others = "<br>".join(f"{name}: {_cost(cost)}" for name, cost in result.costs.items() if name != US)
    ratios = [f"{found.seconds:.2f}", f"{found.megabytes:.2f}"] if (found := result.ratios) else ["", ""]
    return [result.job.name, _cost(result.ours), others, *ratios]


def _machine() -> str:
    gigabytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    versions = [f"Python {platform.python_version()}"]
    for package in ("pyarrow", "polars", "duckdb", "aiostream", "asyncstdlib"):
        with suppress(PackageNotFoundError):
            versions.append(f"{package} {version(package)}")
    return f"{cores} {platform.machine()} cores and {gigabytes:.0f} GiB, with {', '.join(versions)}"


def _draw(rows: dict[str, Cost], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 1.2 + 0.3 * len(rows)), layout="constrained")
    panels = {"Time": [row.seconds for row in rows.values()], "Peak memory": [row.megabytes for row in rows.values()]}
    for axes, (title, ratios) in zip(figure.subplots(1, 2, sharey=True), panels.items(), strict=True):
        bars = axes.barh(list(rows), ratios, color=["#2b6cb0" if ratio <= 1 else "#dd6b20" for ratio in ratios])
        axes.bar_label(bars, fmt="%.2f", padding=3)
        axes.axvline(1, color="grey", linewidth=1, zorder=0)
        axes.set(title=title, xlim=(0, 1.15 * max([1, *ratios])), ylim=(len(rows) - 0.5, -0.5))
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("streammerge over the faster of Polars and DuckDB; lower is better", size=10)
    path.parent.mkdir(exist_ok=True)
    with matplotlib.rc_context({"svg.hashsalt": US}):  # so that the same figures give the same file
        figure.savefig(path, metadata={"Date": None})
