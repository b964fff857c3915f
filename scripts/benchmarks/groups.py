"""Groups and repeats beside Polars and DuckDB, and every user of the keyed store in little memory."""

import shlex
from collections.abc import Iterator

from benchmarks.files import ENGINES
from benchmarks.job import US, Data, Job, ours, program
from benchmarks.tpch import LINES

_COLUMNS = "-c 'n=count()' -c 'quantity=sum(l_quantity)' -c 'total=sum(l_extendedprice)'"
_OF_MANY_KEYS = {
    "group": "group {0} -k user -c 'total=sum(value)'",
    "dedupe": "dedupe {0} -k user",
    "sequence --per": "merge {0} -s sequence -k n --per user",
    "as-of join": "join {1} {0} -k user --time time --asof --sorted",
}


def jobs(data: Data) -> Iterator[Job]:
    tpch = data.set("tpch", LINES)
    for name, format, ratio in (("CSV", "csv", 1), ("Parquet", "parquet", 1.5)):
        (path,) = tpch.paths(f"lineitem.{format}")
        peers = [program(e, f"tpch_{e.lower()}", "group", "out.csv", path, needs=e.lower()) for e in ENGINES]
        group = ours(f"group {shlex.quote(path)} -k l_partkey {_COLUMNS} -o out.csv")
        yield Job(f"TPC-H group, {name}", [group, *peers], [tpch], "out.csv", "values", ENGINES, ratio)
        polars = program("Polars", "tpch_polars", "dedupe", output := f"out.{format}", path, needs="polars")
        dedupe = ours(f"dedupe {shlex.quote(path)} -k l_partkey,l_suppkey -o {output}")
        yield Job(f"TPC-H dedupe, {name}", [dedupe, polars], [tpch], output, "lines of orders", ["Polars"], 1.2)
    keys = data.set("keys", 10_000_000)
    for name, command in _OF_MANY_KEYS.items():
        command = command.format(*map(shlex.quote, keys.paths("all.csv", "some.csv")))
        contender = ours(f"{command} --memory 128M --temp-dir . -o out.csv")
        yield Job(f"--memory 128M, ten million keys, {name}", [contender], [keys], most_megabytes=284, large=True)
    few, many = data.set("orders", 2_500_000), data.set("orders", 25_000_000)
    for task in ("group", "dedupe"):
        both = [program(who, "live_keys", task, each.folder) for who, each in ((US, many), ("a tenth", few))]
        name = f"live {task}, ten times the records"
        yield Job(name, both, [few, many], "out.txt", None, ["a tenth"], 11, self_timed=True, large=True)
