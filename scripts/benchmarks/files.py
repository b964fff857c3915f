"""Merges, diffs and joins of files, beside Polars, DuckDB, Miller and sort -m."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from benchmarks.fields import FIELDS, OTHER_FIELDS
from benchmarks.job import Contender, Data, Dataset, Job, ours, program

MERGED, SNAPSHOT = 4_000_000, 2_000_000
ENGINES = ("Polars", "DuckDB")


def parts(dataset: Dataset, suffix: str = "csv", count: int = 4) -> list[str]:
    return dataset.paths(*(f"{part}.{suffix}" for part in range(count)))


def jobs(data: Data) -> Iterator[Job]:
    yield _sorted_merge(data, "sorted merge, CSV", "csv", "id", 0.75)
    yield _sorted_merge(data, "sorted merge, quoted CSV", "quoted", "id")
    yield _sorted_merge(data, "sorted merge, text key", "csv", "user")
    yield _sorted_merge(data, "sorted merge, timestamp key", "csv", "ts")
    yield _sorted_merge(data, "sorted merge, JSON Lines", "jsonl", "id")
    yield _sorted_merge(data, "sequence merge", "csv", "id", options="-s sequence --start 1")
    for strategy in ("greedy", "left-to-right", "round-robin"):
        yield _unordered_merge(data.set("csv", MERGED), strategy)
    in_order, shuffled = data.set("sorted", SNAPSHOT), data.set("shuffled", SNAPSHOT)
    yield _diff("diff --sorted", in_order, "--sorted", 1, 300)
    yield _diff("diff, shuffled", shuffled, "", 1.25, 900)
    yield _join(in_order, "sorted", 300)
    yield _join(shuffled, "lookup", 450)


def _job(name: str, dataset: Dataset, contenders: Sequence[Contender], ratio: float, megabytes: int = 300) -> Job:
    return Job(name, contenders, [dataset], against=ENGINES, most_ratio=ratio, most_megabytes=megabytes)


def _engines(task: str, key: str, paths: Sequence[str], output: str = "out.csv") -> list[Contender]:
    return [program(name, f"with_{name.lower()}", task, key, output, *paths, needs=name.lower()) for name in ENGINES]


def _miller(verbs: str, paths: Sequence[str], format: str = "csv") -> Contender:
    return Contender("Miller", f"mlr --{format} {verbs} {shlex.join(paths)} > out.{format}", "mlr")


def _sorted_merge(data: Data, name: str, kind: str, key: str, ratio: float = 1, options: str = "") -> Job:
    dataset, format = data.set(kind, MERGED), "jsonl" if kind == "jsonl" else "csv"
    paths, output = parts(dataset, format), f"out.{format}"
    contenders = [
        ours(f"merge {options} -k {key} {shlex.join(paths)} -o {output}"),
        *_engines("merge", key, paths, output),
        _miller(f"sort {'-n' if key == 'id' else '-f'} {key}", paths, format),
    ]
    if format == "jsonl":
        return replace(_job(name, dataset, contenders, ratio), output=output)
    headless, column = data.set(f"headless-{kind}", MERGED), FIELDS.index(key) + 1  # sort knows no header
    sort = f"LC_ALL=C sort -m -s -t, -k{column},{column}{'n' * (key == 'id')} {shlex.join(parts(headless, 'txt'))}"
    contenders.append(Contender("sort -m", f"{{ echo {','.join(FIELDS)}; {sort}; }} > {output}", "sort"))
    return replace(_job(name, dataset, contenders, ratio), datasets=[dataset, headless])


def _unordered_merge(dataset: Dataset, strategy: str) -> Job:
    paths = parts(dataset)
    peers = [*_engines("concatenate", "", paths), _miller("cat", paths)]
    job = _job(f"{strategy} merge", dataset, [ours(f"merge -s {strategy} {shlex.join(paths)} -o out.csv"), *peers], 1)
    return job if strategy == "left-to-right" else replace(job, agreement="any order")


def _diff(name: str, dataset: Dataset, option: str, ratio: float, megabytes: int) -> Job:
    paths = dataset.paths("old.csv", "new.csv")
    contenders = [ours(f"diff {option} -k id {shlex.join(paths)} -o out.csv"), *_engines(f"diff{option}", "id", paths)]
    return _job(name, dataset, contenders, ratio, megabytes)


def _join(dataset: Dataset, mode: str, megabytes: int) -> Job:
    a, b = paths = dataset.paths("old.csv", "other.csv")
    template = f"template --fill-with '' -f {','.join([*FIELDS, *OTHER_FIELDS])}"
    contenders = [
        ours(f"join --how left --{mode} -k id {shlex.join(paths)} -o out.csv"),
        *_engines(f"join--{mode}", "id", paths),
        _miller(f"join --ur -j id -f {shlex.quote(b)} then {template}", [a]),  # its -s needs keys in text order
    ]
    job = _job(f"left join --{mode}", dataset, contenders, 1.25, megabytes)
    return job if mode == "sorted" else replace(job, agreement="any order")  # DuckDB is spared from keeping A's
