"""The stream: an inert description of records, and the three ways to run it."""

import os
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import replace
from functools import partial
from types import TracebackType
from typing import TYPE_CHECKING, Any, Generic, NoReturn, Protocol, TypeVar, overload

from streammerge.api.reader import Reader
from streammerge.connectors.connector import DeclaredInput, InputSpec, OutputSpec, output_spec
from streammerge.connectors.python.functions import Filter, Map
from streammerge.connectors.python.iterable import IterableInput
from streammerge.errors import UsageError, shown
from streammerge.jobs.execution import Execution, guessing_once, reserve_outputs, rewritten
from streammerge.operations.building import operation_on
from streammerge.operations.columns.node import selected
from streammerge.operations.merge import MERGE
from streammerge.operations.merge.options import MergeOptions, MergeStrategy
from streammerge.options.declare import build
from streammerge.options.selection import Selection
from streammerge.options.wording import LIBRARY, speaking
from streammerge.plan.nodes import Port
from streammerge.runtime.counts import Summary
from streammerge.runtime.environment import Environment, new_environment
from streammerge.runtime.options import RunOptions
from streammerge.wiring.wiring import Surveys

if TYPE_CHECKING:
    import pyarrow as pa

    from streammerge.api.frames import Export

T = TypeVar("T")
U = TypeVar("U")
_OF_INPUTS = ("rejects", "max_rejects", "max_record_size", "max_future", "max_jump")


class Stream(Generic[T]):
    """Records that are not read until the stream runs, under `async with`, `collect()` or `write()`."""

    def __init__(
        self, port: Port, settings: Mapping[str, Any], sources: Iterable[object] = (), *, is_input: bool = False
    ) -> None:
        """`settings` are its run options. If it `is_input`, it may be several, which a merge takes one by one."""
        # These hold for its own inputs, and do not reach those beside it.
        limits = {name: value for name, value in settings.items() if name in _OF_INPUTS}
        self._own = replace(port, node=port.node.copied(limits=limits))
        self._port = (
            operation_on(MERGE, MergeOptions(strategy=_strategy(port)), [self._own], limits=limits)[0]
            if is_input
            else port
        )
        self._settings = settings_of(sources) | dict(settings)
        self._entered: AbstractAsyncContextManager[Reader[T]] | None = None
        self._export: Export | None = None

    async def __aenter__(self) -> Reader[T]:
        if self._entered:
            raise UsageError("this stream is already running.", "Make another for each async with block.")
        reading = self._reading()
        reader = await reading.__aenter__()
        self._entered = reading
        return reader

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        reading, self._entered = self._entered, None
        assert reading
        await reading.__aexit__(kind, error, traceback)

    def __aiter__(self) -> NoReturn:
        raise TypeError(
            "a Stream must be entered, so that its inputs are closed however the loop ends:\n"
            "    async with stream as records:\n"
            "        async for record in records: ..."
        )

    def where(self, condition: str | Callable[[T], object]) -> "Stream[T]":
        """The records for which an expression, or a function of the record, is true."""
        if isinstance(condition, str):
            return self._selected({"where": condition})
        return Stream(Port(Filter(inputs=(self._port,), function=condition)), self._settings)

    @overload
    def select(self, function: Callable[[T], U], /) -> "Stream[U]": ...
    @overload
    def select(self, *columns: str, **named: str | Callable[[T], Any]) -> "Stream[dict[str, Any]]": ...
    def select(self, *columns: Any, **named: Any) -> "Stream[Any]":
        """What a function makes of each record. Or columns: as `--column` takes them, and by name."""
        if len(columns) == 1 and callable(columns[0]) and not named:
            return Stream(
                Port(Map(inputs=(self._port,), function=columns[0], place=("map",))), self._settings, is_input=True
            )
        if len(columns) == 1 and not isinstance(columns[0], str) and not named:
            return self._selected({"columns": columns[0]})
        return self._selected({"columns": columns}, {"columns": named})

    def drop(self, *fields: str) -> "Stream[dict[str, Any]]":
        """The records without these fields, or members such as `meta.seen`."""
        return self._selected({"drop": fields})

    @speaking(LIBRARY)
    def _selected(self, given: Mapping[str, Any], more: Mapping[str, Any] | None = None) -> "Stream[Any]":
        """As the input of a merge, each file of a glob is still an input of its own."""
        selection = build(Selection, given)
        if more:
            selection = Selection(columns=(*(selection.columns or ()), *(build(Selection, more).columns or ())))
        stream = Stream[Any](selected(self._port, selection, ()), self._settings)
        stream._own = selected(self._own, selection, ())
        return stream

    async def collect(self) -> list[T]:
        """Run the stream, and give all its records."""
        async with self._reading() as records:
            return [record async for batch in records.batches() for record in batch]

    async def to_arrow(self) -> "pa.Table":
        """Run the stream, and give all its records as an Arrow table."""
        from streammerge.api.frames import as_table

        return await as_table(partial(written, self._port, self._settings))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """For `polars.DataFrame(stream)` and its like. The stream runs in a thread of its own, at the reader's pace."""
        from streammerge.api.frames import Export

        export = (
            self._export
            if self._export and self._export.is_unread
            else Export(partial(written, self._port, self._settings))
        )
        # A reader may ask once only to learn the schema, which must not use up an input that can be read only once.
        self._export = None if all(leaf.repeatable for leaf in self._port.node.leaves()) else export
        return export.reader().__arrow_c_stream__(requested_schema)

    async def write(self, path: str | os.PathLike[str] | None = None, **keys: Any) -> Summary:
        """Run the stream into an output, which takes the keys that it has in a job file.

        A file appears whole or not at all. `-` is standard output, and `connector=` chooses another kind.
        """
        with speaking(LIBRARY):
            output = output_spec(keys if path is None else {"path": path, **keys})
        return await written(self._port, self._settings, output)

    @asynccontextmanager
    async def _reading(self) -> AsyncIterator[Reader[T]]:
        async with reading([self._port], self._settings) as execution:
            yield Reader(execution, 0, as_port, finishes=True)


class Frame(Protocol):
    """A table or a reader of pyarrow, a frame of Polars or pandas, or a relation of DuckDB."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class LazyFrame(Protocol):
    def collect_batches(self) -> Iterable[Frame]: ...


Source = Stream[T] | AsyncIterable[T] | Iterable[T] | Frame | LazyFrame


def map(
    input: Source[T], function: Callable[[T], Awaitable[U]], concurrency: int = 8, ordered: bool = True
) -> Stream[U]:
    """What an async function gives for each record. It runs on `concurrency` records at once."""
    if type(concurrency) is not int or concurrency < 1:
        raise UsageError(f"concurrency cannot be {shown(concurrency)}.", "Give a whole number, at least 1.")
    port = input._port if isinstance(input, Stream) else as_port(input)
    node = Map(inputs=(port,), function=function, concurrency=concurrency, ordered=ordered, place=("map",))
    return Stream(Port(node), settings_of([input]), is_input=True)


async def written(port: Port, settings: Mapping[str, Any], output: OutputSpec) -> Summary:
    async def attempt(surveys: Surveys | None) -> Summary:
        async with _environment(settings) as env:
            reserve_outputs(env, [output])
            execution = Execution(env, *await rewritten(env, [port], [output]), surveys=surveys)
            await execution.wire(may_start_again=True)
            await execution.open()
            await execution.drain()
            return await execution.finish()

    return await guessing_once(attempt)


@asynccontextmanager
async def reading(ports: Sequence[Port], settings: Mapping[str, Any]) -> AsyncIterator[Execution]:
    """Start a plan whose records are wanted as objects."""
    async with _environment(settings) as env:
        execution = Execution(env, *await rewritten(env, ports))
        await execution.wire()
        await execution.open()
        execution.begin()
        yield execution


@asynccontextmanager
async def _environment(settings: Mapping[str, Any]) -> AsyncIterator[Environment]:
    with speaking(LIBRARY):
        async with new_environment(RunOptions(**settings)) as env:
            yield env


def as_port(source: Source[Any]) -> Port:
    """A stream that is used twice is read twice."""
    if isinstance(source, Stream):
        return replace(source._own, node=source._own.node.copied())
    if isinstance(source, str | bytes | os.PathLike):
        raise UsageError(f"{source!r} is not a stream of records.", f"To read a file, use sm.read({source!r}).")
    if is_frame(source):
        from streammerge.connectors.python.frames import FrameInput

        return Port(FrameInput(frame=source))
    if isinstance(source, Mapping) or not isinstance(source, AsyncIterable | Iterable):
        raise UsageError(
            f"a {type(source).__name__} is not a stream of records.",
            "An input is a Stream, a data frame, an async iterable, or a collection such as a list.",
        )
    return Port(IterableInput(items=source))


def is_frame(source: object) -> bool:
    return hasattr(type(source), "__arrow_c_stream__") or hasattr(type(source), "collect_batches")


def settings_of(sources: Iterable[object]) -> dict[str, Any]:
    """Nested streams share one run. What the outer one does not set of that, the inner ones do."""
    inner = (source._settings for source in sources if isinstance(source, Stream))
    return {name: value for settings in inner for name, value in settings.items() if name not in _OF_INPUTS}


def _strategy(port: Port) -> MergeStrategy:
    """Files are read in turn, and inputs that may never end side by side."""
    return "left-to-right" if len(specs_behind(port)) == len(port.node.leaves()) and not is_live(port) else "greedy"


def is_live(port: Port) -> bool:
    return any(spec.is_live for spec in specs_behind(port))


def specs_behind(port: Port) -> list[InputSpec]:
    return [leaf.spec for leaf in port.node.leaves() if isinstance(leaf, DeclaredInput)]
