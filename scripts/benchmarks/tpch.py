"""Jobs on TPC-H's lineitem and orders, in Parquet, CSV and frames, beside Polars and DuckDB."""

import shlex
from collections.abc import Iterator
from dataclasses import replace

from benchmarks.files import ENGINES
from benchmarks.job import US, Contender, Data, Dataset, Job, ours, program

LINES = 1_800_000
_DEFAULT_MEMORY, _BESIDE_MEMORY = 1074, 150  # MB
_COMMANDS = {
    "diff": "diff -k l_orderkey,l_linenumber --only new,deleted,changed",
    "join": "join --key-a l_orderkey --key-b o_orderkey",
    "sort": "sort -k l_shipdate",
    "convert": "merge",
}
_INPUTS = {"diff": ("lineitem", "new"), "join": ("lineitem", "orders"), "sort": ("lineitem",), "convert": ("lineitem",)}


def jobs(data: Data) -> Iterator[Job]:
    usual, tenfold = data.set("tpch", LINES), data.set("tpch", 10 * LINES)
    each = [
        *((f"{task}, Parquet", task, "parquet", "parquet", 1.2) for task in ("diff", "join", "sort")),
        *((f"{task}, CSV", task, "csv", "csv", 0.75) for task in ("diff", "join", "sort")),
        ("diff, gzipped CSV", "diff", "csv.gz", "csv", 0.9),
        ("Parquet to CSV", "convert", "parquet", "csv", 1.2),
        ("CSV to Parquet", "convert", "csv", "parquet", 1.5),
    ]
    for name, *job, ratio in each:
        yield _job(f"TPC-H {name}", usual, *job, ratio)
    for name, *job, _ in each:
        yield _in_little_memory(f"--memory 128M, TPC-H {name}", usual, *job)
        yield replace(_in_little_memory(f"--memory 128M, tenfold, TPC-H {name}", tenfold, *job), large=True)
    paths = usual.paths("lineitem.parquet", "new.parquet")
    contenders = [program(name, "frames", name, *paths, needs="polars") for name in (US, "Polars")]
    yield Job(
        "TPC-H diff, Polars frames",
        contenders,
        [usual],
        "out.parquet",
        "lines of orders",
        ["Polars"],
        1.5,
        self_timed=True,
    )
    one_core = replace(_ours("convert", usual, "csv", "parquet"), name="one core")
    contenders = [
        _ours("convert", usual, "csv", "parquet"),
        replace(one_core, command=f"taskset -c 0 {one_core.command}", needs="taskset"),
    ]
    yield Job("TPC-H CSV to Parquet, every core", contenders, [usual], "out.parquet", "lines of orders", ["one core"])


def _paths(task: str, dataset: Dataset, format: str) -> list[str]:
    return dataset.paths(*(f"{name}.{format}" for name in _INPUTS[task]))


def _ours(task: str, dataset: Dataset, format: str, to: str, options: str = "") -> Contender:
    return ours(f"{_COMMANDS[task]} {options} {shlex.join(_paths(task, dataset, format))} -o out.{to}")


def _job(name: str, dataset: Dataset, task: str, format: str, to: str, ratio: float) -> Job:
    output, paths = f"out.{to}", _paths(task, dataset, format)
    peers = [program(peer, f"tpch_{peer.lower()}", task, output, *paths, needs=peer.lower()) for peer in ENGINES]
    contenders, most = [_ours(task, dataset, format, to), *peers], _DEFAULT_MEMORY + _BESIDE_MEMORY
    return Job(name, contenders, [dataset], output, "lines of orders", ENGINES, ratio, most_megabytes=most)


def _in_little_memory(name: str, dataset: Dataset, task: str, format: str, to: str) -> Job:
    contender = _ours(task, dataset, format, to, "--memory 128M")
    return Job(name, [contender], [dataset], f"out.{to}", most_megabytes=134 + _BESIDE_MEMORY)
