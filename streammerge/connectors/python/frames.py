"""Inputs that are data frames: anything with Arrow's stream interface, and Polars' lazy frames."""

import asyncio
import re
from collections.abc import Generator, Iterator, Sized
from contextlib import closing
from dataclasses import replace
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from streammerge.connectors.python.mixed import are_mixed
from streammerge.connectors.python.one_shot import use_up
from streammerge.describing.input import Input, InputNode, ReadContext
from streammerge.errors import DataError, shown
from streammerge.formats.batches import BatchCutter, layout_of
from streammerge.formats.exploding import exploded
from streammerge.formats.options import InputOptions
from streammerge.formats.parsed import Parsed
from streammerge.plan.description import Description, Pace
from streammerge.records.batch import Batch
from streammerge.records.origin import Span
from streammerge.records.schema.layout import Field, Layout
from streammerge.records.schema.types import BLANK
from streammerge.structs import dataclass

_UNNAMED_INDEX = re.compile("__index_level_[0-9]+__")


@dataclass(frozen=True, eq=False, kw_only=True)
class FrameInput(InputNode):
    frame: Any
    options: InputOptions | None = None

    @property
    def repeatable(self) -> bool:  # type: ignore[override]
        return _library(self.frame) in ("polars", "duckdb") or isinstance(self.frame, Sized)

    async def open(self, context: ReadContext) -> list[Input]:
        return [_FrameSource(context, self)]


class _Queries:
    """A connection of DuckDB can have only one result open, so its relations are read one after another."""

    def __init__(self) -> None:
        self.turn, self.count = asyncio.Lock(), 0


class _FrameSource(Input):
    def __init__(self, context: ReadContext, node: FrameInput) -> None:
        self._run, self._frame, env = context.run, node.frame, context.env
        self._options = node.options or InputOptions()
        self._counts = env.inputs.add(f"input {len(env.inputs.counts)}", "record", context.options)
        id, pace = self._counts.id, Pace.STORED if node.repeatable else Pace.PIPED
        channel = self._run.channel(id.name, live=not node.repeatable)
        super().__init__(Description(id, pace, node.options, "arrow"), channel)
        self._queries = queries = env.shared(_Queries) if _library(node.frame) == "duckdb" else _Queries()
        queries.count += 1
        self._run.let_spill(self.channel, lambda: queries.count > 1, starved=lambda: False)
        if not node.repeatable:
            use_up(env, node, node.frame, id.name)
        self._run.budget.add_input(is_columnar=True)
        self._run.spawn(self._produce(), self.channel)

    @property
    def knows_its_types(self) -> bool:
        return True

    async def _produce(self) -> None:
        await self._run.begun.wait()
        is_in_memory = isinstance(self._frame, Sized) and _library(self._frame) != "duckdb"
        cutter = BatchCutter(self._run.budget.block, is_borrowed=is_in_memory)
        async with self._queries.turn:
            with closing(self._pieces(cutter)) as pieces:
                while (piece := await self._next(pieces)) is not None:
                    if piece.layout:
                        self.declare(piece.layout)
                    if piece.batch:
                        self._counts.add(len(piece.batch))
                        self.channel.push(piece.batch)
                        await self.channel.room()
        self._queries.count -= 1

    async def _next(self, pieces: Iterator[Parsed]) -> Parsed | None:
        try:
            return await self._run.compute(lambda: next(pieces, None), remote=True)
        except Exception as error:
            error.add_note(f"Raised by {self.name} ({type(self._frame).__name__}) of a streammerge operation.")
            raise

    def _pieces(self, cutter: BatchCutter) -> Generator[Parsed]:
        """Each step blocks."""
        frame, parts, done, options = self._frame, None, 0, self._options
        if hasattr(type(frame), "collect_batches"):
            frame, parts = frame.limit(0).collect(), frame.collect_batches()
        is_of_pandas = _library(frame) == "pandas"
        if is_of_pandas and hasattr(type(frame), "to_frame") and any(frame.index.names):  # a series from groupby
            frame = frame.to_frame()
        tidy = _of_pandas if is_of_pandas else lambda batch: batch
        with self._reader(frame) as reader:
            schema = tidy(pa.record_batch([pa.nulls(0, each) for each in reader.schema.types], reader.schema)).schema
            layout = layout_of(schema, self.id)
            yield exploded(Parsed(layout=Layout(tuple(map(_with_encoding, layout, schema)))), options)
            for batch in reader if parts is None else chain.from_iterable(map(pa.RecordBatchReader.from_stream, parts)):
                for rows in cutter.pieces(tidy(batch)):
                    numbers, done = range(done + 1, done + len(rows) + 1), done + len(rows)
                    yield exploded(Parsed(Batch(rows, Span(self.id, numbers))), options)

    def _reader(self, frame: Any) -> pa.RecordBatchReader:
        for name in _of_no_one_type(frame):
            problem = f"the column {shown(str(name))} holds Python objects that Arrow would alter."
            raise DataError(problem, "Convert it to one type, or drop it from the frame.", input=self.name)
        try:
            if _library(frame) == "pandas" and frame.index.name is not None:  # Arrow's stream leaves out a range
                frame = pa.Table.from_pandas(frame, preserve_index=True)
            return pa.RecordBatchReader.from_stream(frame)
        except (ValueError, TypeError, OverflowError, pa.ArrowNotImplementedError) as error:
            problem = f"Arrow cannot hold it as a table: {'; '.join(map(str, error.args))}."
            raise DataError(problem, "Convert the column at fault, or leave it out.", input=self.name) from error


def _library(frame: object) -> str:
    """The one that its class comes from, or that of a base class."""
    names = (each.__module__.partition(".")[0].lstrip("_") for each in type(frame).__mro__)
    return next((name for name in names if name in ("polars", "pandas", "duckdb")), "")


def _of_no_one_type(frame: Any) -> Iterator[object]:
    """Arrow would cut the times beside a date, or take a number there for a time. Polars gives it only addresses."""
    library = _library(frame) if hasattr(type(frame), "columns") else ""  # a series has none
    if library == "polars":
        yield from (name for name, type in frame.schema.items() if type.is_object())
    if library == "pandas":
        named = [(at, name) for at, name in enumerate(frame.index.names) if name is not None]
        columns = chain(frame.items(), ((name, frame.index.get_level_values(at)) for at, name in named))
        yield from (name for name, column in columns if column.dtype == object and are_mixed(list(column.dropna())))


def _of_pandas(batch: pa.RecordBatch) -> pa.RecordBatch:
    """NaN is null there, and an index without a name only numbers the rows."""
    batch = batch.drop_columns(list(filter(_UNNAMED_INDEX.fullmatch, batch.schema.names)))
    for place, values in enumerate(batch.columns):
        if values.type in (pa.float32(), pa.float64()) and (is_nan := pc.is_nan(values)).true_count:
            batch = batch.set_column(place, batch.field(place), pc.if_else(is_nan, None, values))
    return batch


def _with_encoding(field: Field, arrow: pa.Field) -> Field:
    encoding = arrow.type, tuple((arrow.metadata or {}).items())
    return replace(field, type=replace(field.type or BLANK, encoding=encoding))
