"""Merges, diffs and joins of files, beside Polars, DuckDB, Miller and sort -m."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from benchmarks.fields import FIELDS, other_fields
from benchmarks.job import Contender, Data, Dataset, Job, ours, program

MERGED, SNAPSHOT = 4_000_000, 2_000_000
ENGINES = ("Polars", "DuckDB")


def parts(dataset: Dataset, suffix: str = "csv", count: int = 4) -> list[str]:
    return dataset.paths(*(f"{part}.{suffix}" for part in range(count)))


def jobs(data: Data) -> Iterator[Job]:
    yield _sorted_merge(data, "sorted merge, CSV", "csv", "id")
    yield _sorted_merge(data, "sorted merge, quoted CSV", "quoted", "id")
    yield _sorted_merge(data, "sorted merge, text key", "csv", "user")
    yield _sorted_merge(data, "sorted merge, timestamp key", "csv", "ts")
    yield _sorted_merge(data, "sorted merge, JSON Lines", "jsonl", "id")
    yield _sorted_merge(data, "sequence merge", "csv", "id", "-s sequence --start 1")
    for strategy in ("greedy", "left-to-right", "round-robin"):
        yield _unordered_merge(f"{strategy} merge", data.set("csv", MERGED), strategy, "csv")
    yield _unordered_merge("greedy merge, JSON Lines", data.set("jsonl", MERGED), "greedy", "jsonl")
    in_order, shuffled, untidy = (data.set(kind, SNAPSHOT) for kind in ("sorted", "shuffled", "untidy"))
    yield _diff("diff --sorted", in_order, "--sorted", "id", 0.5, 150)
    yield _diff("diff, shuffled", shuffled, "", "id", 0.6, 700)
    yield _diff("diff, untidy", untidy, "", "user", 0.8, 900)
    yield _join("left join --sorted", in_order, "--sorted", "id", 0.6, 150)
    yield _join("left join --lookup", shuffled, "--lookup", "id", 0.75, 300)
    yield _join("left join --lookup, a narrow B", data.set("narrow", SNAPSHOT), "--lookup", "id", 0.75, 300)
    yield _join("left join, untidy", untidy, "", "user", 0.8, 900)
    yield _conversion("JSON Lines to CSV", data.set("one-jsonl", SNAPSHOT), "0.jsonl", "concatenate", "out.csv")
    yield _conversion("CSV to JSON Lines", data.set("one", SNAPSHOT), "0.csv", "to-json", "out.jsonl")


def _job(name: str, dataset: Dataset, contenders: Sequence[Contender], ratio: float = 0.5, megabytes: int = 150) -> Job:
    return Job(name, contenders, [dataset], against=ENGINES, most_ratio=ratio, most_megabytes=megabytes)


def _engines(task: str, key: str, paths: Sequence[str], output: str = "out.csv") -> list[Contender]:
    return [program(name, f"with_{name.lower()}", task, key, output, *paths, needs=name.lower()) for name in ENGINES]


def _miller(verbs: str, paths: Sequence[str], format: str = "csv") -> Contender:
    return Contender("Miller", f"mlr --{format} {verbs} {shlex.join(paths)} > out.{format}", "mlr")


def _sorted_merge(data: Data, name: str, kind: str, key: str, options: str = "") -> Job:
    dataset, format = data.set(kind, MERGED), "jsonl" if kind == "jsonl" else "csv"
    paths, output = parts(dataset, format), f"out.{format}"
    contenders = [
        ours(f"merge {options} -k {key} {shlex.join(paths)} -o {output}"),
        *_engines("merge", key, paths, output),
        _miller(f"sort {'-n' if key == 'id' else '-f'} {key}", paths, format),
    ]
    if format == "jsonl":
        return replace(_job(name, dataset, contenders), output=output)
    headless, column = data.set(f"headless-{kind}", MERGED), FIELDS.index(key) + 1  # sort knows no header
    sort = f"LC_ALL=C sort -m -s -t, -k{column},{column}{'n' * (key == 'id')} {shlex.join(parts(headless, 'txt'))}"
    contenders.append(Contender("sort -m", f"{{ echo {','.join(FIELDS)}; {sort}; }} > {output}", "sort"))
    return replace(_job(name, dataset, contenders), datasets=[dataset, headless])


def _unordered_merge(name: str, dataset: Dataset, strategy: str, format: str) -> Job:
    paths, output, in_order = parts(dataset, format), f"out.{format}", strategy == "left-to-right"
    peers = [*_engines("concatenate" if in_order else "mix", "", paths, output), _miller("cat", paths, format)]
    job = _job(name, dataset, [ours(f"merge -s {strategy} {shlex.join(paths)} -o {output}"), *peers])
    return replace(job, output=output, agreement="records" if in_order else "any order")


def _diff(name: str, dataset: Dataset, option: str, key: str, ratio: float, megabytes: int) -> Job:
    paths = dataset.paths("old.csv", "new.csv")
    contenders = [
        ours(f"diff {option} -k {key} {shlex.join(paths)} -o out.csv"),
        *_engines(f"diff{option}", key, paths),
    ]
    return replace(_job(name, dataset, contenders, ratio, megabytes), agreement="any order")


def _join(name: str, dataset: Dataset, option: str, key: str, ratio: float, megabytes: int) -> Job:
    a, b = paths = dataset.paths("old.csv", "other.csv")
    template = f"template --fill-with '' -f {','.join(dict.fromkeys([*FIELDS, *other_fields(key)]))}"
    contenders = [
        ours(f"join --how left {option} -k {key} {shlex.join(paths)} -o out.csv"),
        *_engines(f"join{option}", key, paths),
        _miller(f"join --ur -j {key} -f {shlex.quote(b)} then {template}", [a]),  # its -s needs keys in text order
    ]
    return replace(_job(name, dataset, contenders, ratio, megabytes), agreement="any order")


def _conversion(name: str, dataset: Dataset, file: str, task: str, output: str) -> Job:
    paths = dataset.paths(file)
    contenders = [ours(f"merge {shlex.join(paths)} -o {output}"), *_engines(task, "", paths, output)]
    return replace(_job(name, dataset, contenders, 1, 200), output=output, agreement="values")
