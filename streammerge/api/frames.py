"""A stream's records as Arrow batches: gathered into a table, or given to a reader at its own pace."""

import asyncio
import threading
import weakref
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streammerge.connectors.connector import Connector, OutputSettings, OutputSpec
from streammerge.connectors.sink import OutputContext, Sink
from streammerge.formats.options import OutputOptions
from streammerge.formats.typed import schema_of, typed_columns
from streammerge.records.arrays.chunks import decoded, decoded_type
from streammerge.records.arrays.strings import Array
from streammerge.records.batch import Batch
from streammerge.records.schema.layout import Field, Layout
from streammerge.records.schema.stored import is_nested
from streammerge.structs import dataclass

Write = Callable[[OutputSpec], Coroutine[Any, Any, object]]  # runs a stream into an output
Give = Callable[[pa.Schema | pa.RecordBatch], Awaitable[None]]


async def as_table(write: Write) -> pa.Table:
    async def give(item: pa.Schema | pa.RecordBatch) -> None:
        if isinstance(item, pa.Schema):  # a run may start again
            items.clear()
        items.append(item)

    items: list[Any] = []
    await write(_output(give, appears_at_end=True))
    return pa.Table.from_batches(items[1:], items[0])


class Export:
    """A run in its own thread, which makes each batch while the one before is read. It ends when nothing holds it."""

    def __init__(self, write: Write) -> None:
        self._thread = thread = _RunningThread(write)
        self._stop = weakref.finalize(self, thread.stop)
        self.is_unread = False
        try:
            self._schema = thread.next()
        except BaseException:
            self._stop()
            raise
        self.is_unread = True

    def reader(self) -> pa.RecordBatchReader:
        def batches() -> Iterator[pa.RecordBatch]:
            self.is_unread = False
            try:
                while (batch := self._thread.next()) is not None:
                    yield batch
            finally:
                self._stop()

        return pa.RecordBatchReader.from_batches(self._schema, batches())


class _RunningThread:
    def __init__(self, write: Write) -> None:
        self._items = SimpleQueue[Any]()  # what is given, and then None or an error
        self._started = Future[tuple[asyncio.AbstractEventLoop, asyncio.Task[Any], asyncio.Semaphore]]()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run(write)), name="streammerge", daemon=True)
        self._thread.start()
        self._loop, self._task, self._taken = self._started.result()

    async def _run(self, write: Write) -> None:
        async def give(item: pa.Schema | pa.RecordBatch) -> None:
            self._items.put(item)
            await taken.acquire()

        task, taken = asyncio.current_task(), asyncio.Semaphore(0)
        assert task
        self._started.set_result((asyncio.get_running_loop(), task, taken))
        try:
            await write(_output(give, appears_at_end=False))
            self._items.put(None)
        except BaseException as error:
            self._items.put(error)

    def next(self) -> Any:
        if isinstance(item := self._items.get(), BaseException):
            raise item
        self._call(self._taken.release)
        return item

    def stop(self) -> None:
        self._call(self._task.cancel)
        if threading.current_thread().name.partition("_")[0] != "streammerge":  # else the collector has called this
            self._thread.join()

    def _call(self, function: Callable[[], object]) -> None:
        with suppress(RuntimeError):  # the run has ended
            self._loop.call_soon_threadsafe(function)


@dataclass(frozen=True, kw_only=True)
class _FrameOutput(OutputSettings):
    give: Give
    appears_at_end: bool

    def format(self, options: OutputOptions) -> str:
        return "arrow"


def _output(give: Give, *, appears_at_end: bool) -> OutputSpec:
    settings = _FrameOutput(give=give, appears_at_end=appears_at_end)
    return OutputSpec("the frame", Connector("frame", sink=_FrameSink), settings, OutputOptions())


class _FrameSink(Sink):
    """A column that has come from frames goes out in the encoding that they had it in."""

    def __init__(self, settings: _FrameOutput, context: OutputContext) -> None:
        super().__init__(settings, context)
        self.appears_at_end = settings.appears_at_end

    async def begin(self, layout: Layout, format: str) -> None:
        await super().begin(layout, format)
        self._plain = schema_of(layout)
        self._schema = pa.schema(map(_as_it_came, layout, self._plain))
        await self.settings.give(self._schema)

    async def write(self, batch: Batch) -> None:
        if not self.layout.fields:
            raise batch.place(0).error("the record has no fields to make columns of.", "Use collect().")
        run = self.context.run
        for batches in await run.compute_each([partial(self._converted, each) for each in run.shares_of(batch)]):
            for each in batches:
                await self.settings.give(each)

    def _converted(self, batch: Batch) -> list[pa.RecordBatch]:
        """In halves, if a dictionary has more values than its indices can count."""
        columns = typed_columns(batch, self.layout, self._plain)
        try:
            return [pa.record_batch(list(map(_encoded, columns, self._schema.types)), schema=self._schema)]
        except pa.ArrowInvalid:
            if not (half := len(batch) // 2):
                raise
            return [*self._converted(batch.slice(0, half)), *self._converted(batch.slice(half))]


def _as_it_came(field: Field, plain: pa.Field) -> pa.Field:
    arrow, metadata = (field.type and field.type.encoding) or (plain.type, ())
    is_as_it_was = decoded_type(arrow) == plain.type or pa.types.is_null(arrow)
    if pa.types.is_dictionary(arrow) and is_nested(plain.type):  # Arrow cannot make such a one, as of pandas' intervals
        return plain
    return pa.field(field.name, arrow, metadata=dict(metadata) or plain.metadata) if is_as_it_was else plain


def _encoded(values: Array, arrow: pa.DataType) -> Array:
    if values.type == arrow:
        return values
    if pa.types.is_null(arrow) and values.null_count == len(values):
        return pa.nulls(len(values))
    if pa.types.is_run_end_encoded(arrow):
        runs = pc.run_end_encode(decoded(values), run_end_type=arrow.run_end_type)
        return pa.RunEndEncodedArray.from_arrays(runs.run_ends, _encoded(runs.values, arrow.value_type), arrow)
    if not pa.types.is_dictionary(arrow):
        return decoded(values).cast(arrow)
    is_coded = pa.types.is_dictionary(values.type) and len(values.dictionary) <= np.iinfo(str(arrow.index_type)).max
    coded = values if is_coded else decoded(values).dictionary_encode()
    indices, dictionary = coded.indices.cast(arrow.index_type), _encoded(coded.dictionary, arrow.value_type)
    return pa.DictionaryArray.from_arrays(indices, dictionary, ordered=arrow.ordered, safe=False)
