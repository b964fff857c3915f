"""The keyword arguments that the library's functions share, for type checkers, and how they are read.

The options themselves are declared beside what they belong to. A test holds the two equal.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from datetime import date, timedelta
from decimal import Decimal
from typing import Any, Literal, TypedDict, TypeVar

from streammerge.api.stream import Source, Stream, as_port, is_live
from streammerge.operations.building import operation_on
from streammerge.operations.operation import Operation
from streammerge.options.declare import declared, read_values
from streammerge.options.wording import LIBRARY, speaking
from streammerge.runtime.options import RunOptions

T = TypeVar("T")
KeySpec = str | Sequence[str] | Callable[[T], Any]
Path = str | os.PathLike[str]
Size = int | str
Duration = float | str | timedelta


class RunKeywords(TypedDict, total=False):
    summary: Path | None
    rejects: Path | None
    max_rejects: int | None
    memory: Size | None
    temp_dir: Path | None
    max_spool: Size | None
    max_record_size: Size
    max_future: Duration
    max_jump: int
    cluster: str | None


class ReadKeywords(RunKeywords, total=False):
    format: str | None
    delimiter: str | None
    quote: str | None
    encoding: str
    skip_rows: int
    skip_footer: int
    ragged: bool
    names: str | Sequence[str]
    explode: str | Sequence[str]
    rename: Mapping[str, str]
    types: Mapping[str, str]
    nulls: str | Sequence[str] | None
    timezone: str
    time_format: str | None
    year: int | None
    follow: bool
    lost: Literal["error", "skip"]


class OperationKeywords(RunKeywords, total=False):
    buffer: int
    spool: bool | None


class LayoutKeywords(OperationKeywords, total=False):
    layout: Literal["union", "common", "strict", "keep"] | None
    missing: Literal["null", "default"]
    defaults: Mapping[str, Any]


class OrderedKeywords(LayoutKeywords, total=False):
    window: int | None
    late: Literal["emit", "reject", "error"]


class SortedKeywords(OrderedKeywords, total=False):
    duplicates: Literal["keep", "error", "first", "last"]
    newest: KeySpec[Any] | None
    idle_timeout: Duration | None
    lateness: Duration | None


class SequenceKeywords(OrderedKeywords, total=False):
    duplicates: Literal["error", "first"]
    start: int
    per: KeySpec[Any] | None
    expect: int | None
    drop_key: bool
    gaps: Literal["error", "skip"]
    gap_timeout: Duration | None


class SortKeywords(LayoutKeywords, total=False):
    duplicates: Literal["keep", "error", "first", "last"]
    newest: KeySpec[Any] | None


class SplitKeywords(LayoutKeywords, total=False):
    number: str | None
    start: int


class FoldingKeywords(TypedDict, total=False):
    trim: bool
    ignore_case: bool
    normalize: bool


class SelectionKeywords(TypedDict, total=False):
    where: str | Sequence[str]
    drop: str | Sequence[str]
    columns: Sequence[str] | Mapping[str, str | Callable[[Any], Any]] | None


class ComparingKeywords(OperationKeywords, SelectionKeywords, FoldingKeywords, total=False):
    sorted: bool
    compare: str | Sequence[str] | None
    ignore: str | Sequence[str]
    tolerance: Mapping[str, float | Decimal | str]
    duplicates: Literal["error", "first", "last", "pair"]
    newest: KeySpec[Any] | None
    only: str | Sequence[str]
    max_deleted: int | str | None
    allow_empty: bool
    tables: str | Sequence[str]
    per_table: Mapping[str, Mapping[str, Any]]
    report: Path | None


class DiffKeywords(LayoutKeywords, ComparingKeywords, total=False):
    flag_field: str
    changes: str | None


class SyncKeywords(ComparingKeywords, total=False):
    dry_run: bool
    add_columns: bool
    history: bool
    snapshot_time: str | date | None
    history_fields: str | Sequence[str] | None


class JoinKeywords(OperationKeywords, FoldingKeywords, total=False):
    key_a: KeySpec[Any] | None
    key_b: KeySpec[Any] | None
    how: Literal["inner", "left", "right", "outer", "semi", "anti"] | None
    where: str | Sequence[str]
    drop: str | Sequence[str]
    columns: Sequence[str] | Mapping[str, str | Callable[[Any, Any], Any]] | None
    sorted: bool
    lookup: bool
    refresh: Duration | None
    time: KeySpec[Any] | None
    time_a: KeySpec[Any] | None
    time_b: KeySpec[Any] | None
    asof: bool
    direction: Literal["backward", "forward", "nearest"]
    within: Duration | tuple[Duration, Duration] | None
    lateness: Duration | None
    idle_timeout: Duration | None
    late: Literal["emit", "reject", "error"]
    validate: Literal["1:1", "1:m", "m:1", "m:m"]
    step: Path | None


class PassKeywords(TypedDict, total=False):
    key: str | Sequence[str] | None
    key_a: str | Sequence[str] | None
    key_b: str | Sequence[str] | None
    within: Duration | tuple[Duration, Duration] | None
    tolerance: float | Decimal | str
    sum: Literal["a", "b", "both"] | None


class MatchKeywords(OperationKeywords, SelectionKeywords, FoldingKeywords, PassKeywords, total=False):
    passes: Sequence[PassKeywords]
    amount: str | None
    amount_a: str | None
    amount_b: str | None
    time: str | None
    time_a: str | None
    time_b: str | None
    only: str | Sequence[str]
    allow_empty: bool
    report: Path | None


class GroupKeywords(OperationKeywords, FoldingKeywords, total=False):
    columns: str | Sequence[str] | Mapping[str, str] | None
    where: str | Sequence[str]
    drop: str | Sequence[str]
    time: str | None
    every: Duration | None
    sorted: bool
    lateness: Duration | None
    idle_timeout: Duration | None
    late: Literal["reject", "error"] | None


class DedupeKeywords(LayoutKeywords, FoldingKeywords, total=False):
    within: Duration | None
    time: KeySpec[Any] | None
    lateness: Duration | None
    idle_timeout: Duration | None
    late: Literal["emit", "reject", "error"]


@speaking(LIBRARY)
def read_keywords(cls: type[T], given: Mapping[str, Any]) -> tuple[T, dict[str, Any]]:
    """The operation's own options, and the settings of the run."""
    of_run = declared(RunOptions)
    values = read_values({name: each for name, each in declared(cls).items() if name != "exit_code"} | of_run, given)
    settings = {name: values.pop(name) for name in of_run if name in values}
    return cls(**values), settings


def stream_of(operation: Operation, inputs: Sequence[Source[Any]], given: Mapping[str, Any]) -> Stream[Any]:
    options, settings = read_keywords(operation.options, given)
    ports = [as_port(input) for input in inputs]
    options = options.for_live_inputs() if any(map(is_live, ports)) else options
    return Stream(operation_on(operation, options, ports)[0], settings, inputs)
