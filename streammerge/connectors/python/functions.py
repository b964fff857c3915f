"""Passing a stream's records through the caller's own functions."""

import asyncio
import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from streammerge.connectors.python.objects import Objects, as_objects
from streammerge.describing.input import Input, InputNode, ReadContext
from streammerge.errors import UsageError
from streammerge.plan.binding import BoundNode
from streammerge.plan.description import Description, Pace
from streammerge.plan.nodes import Bound
from streammerge.plan.schema import Schema
from streammerge.plan.uses import Uses
from streammerge.records.batch import Batch
from streammerge.records.origin import InputId
from streammerge.records.results import refuse_async
from streammerge.records.rows.object_rows import ObjectRows
from streammerge.runtime.feed import Feed
from streammerge.runtime.nodes import NodeContext, Running, WorkNode
from streammerge.structs import dataclass

_AT_ONCE = 1024  # records; the loop stands still while functions are called on them
_AHEAD = 4  # times the concurrency: how many calls may be begun or done, while an earlier one is not


_AS_OBJECTS = Uses(every_type=True)  # a function tells numbers from text


@dataclass(frozen=True, eq=False, kw_only=True)
class Filter(WorkNode):
    """Keeps the records for which a function is true. Its input has one member, so a glob's files share their types."""

    repeatable = False

    function: Callable[[Any], Any]

    def bind(self, inputs: Sequence[Schema]) -> Bound:
        (input,) = inputs
        return Bound([replace(input, name=_name_after(input.sources, input.name))])

    def uses(self, index: int, inputs: Sequence[Schema], wanted: Uses) -> Uses:
        return wanted | _AS_OBJECTS

    def start(self, context: NodeContext, node: BoundNode, feeds: Sequence[Feed]) -> Running:
        return _Filtered(context, node.outputs[0], feeds[0], self.function)


class _Filtered(Feed, Running):
    def __init__(self, context: NodeContext, schema: Schema, input: Feed, function: Callable[[Any], Any]) -> None:
        run = context.run
        super().__init__(schema, run.channel(input.name, input.channel.buffer, live=input.channel.live), [input])
        self.outputs = [self]
        run.spawn(self._filter(context, input, function), self.channel)

    async def _filter(self, context: NodeContext, input: Feed, function: Callable[[Any], Any]) -> None:
        while taken := await _take_objects(context, input):
            results = refuse_async([function(record) for record in taken.records], "where")
            await self.channel.put(taken.batch.take([index for index, keep in enumerate(results) if keep]))
            await asyncio.sleep(0)

    def unconsumed(self) -> Iterable[Batch]:
        raise _cannot_give_back()


@dataclass(frozen=True, eq=False, kw_only=True)
class Map(InputNode):
    """What a function makes of each record. Only those results show their fields, so they are an input of their own."""

    repeatable = False

    function: Callable[[Any], Any]
    concurrency: int | None = None  # given if the function is async
    ordered: bool = True

    def uses(self, index: int, inputs: Sequence[Schema], wanted: Uses) -> Uses:
        return _AS_OBJECTS

    async def open(self, context: ReadContext) -> list[Input]:
        return [_Mapped(context, self)]


class _Mapped(Input):
    def __init__(self, context: ReadContext, node: Map) -> None:
        behind = context.behind
        pace = max([Pace.PIPED, *(each.pace for each in behind)])
        name = _name_after(behind, "merge")
        id = InputId(-1, name, "record", any(each.id.sender for each in behind), context.place)
        live = bool(node.concurrency) or any(each.pace > Pace.STORED for each in behind)
        super().__init__(
            Description(id, pace, format="jsonl", objects=True), context.run.channel(name, context.buffer, live=live)
        )
        self._context, self._run, self._node = context, context.run, node

    def read_from(self, feeds: Sequence[Feed]) -> None:
        self._run.spawn(self._map(feeds[0]) if self._node.concurrency else self._call(feeds[0]), self.channel)

    async def _call(self, input: Feed) -> None:
        """Emits   when the input has records."""
        while taken := await _take_objects(self._context, input):
            results = refuse_async([self._node.function(record) for record in taken.records], "select")
            await self.channel.put(Batch(ObjectRows(results), taken.batch.origin))
            await asyncio.sleep(0)

    async def _map(self, input: Feed) -> None:
        """Call the function on so many records at once.

        Emits   each result when it and, if they are ordered, all earlier ones are there.
        Holds   a few times as many results as there are calls at once.
        """
        calls = _Calls(self._context, self._node)
        self._run.spawn(calls.begin_all(input))
        while task := await calls.due.get():
            await self.channel.put(await task)
            calls.room.release()
        if calls.input_error:
            raise calls.input_error

    def unconsumed(self) -> Iterable[Batch]:
        raise _cannot_give_back()


async def _take_objects(context: NodeContext, input: Feed) -> Objects | None:
    if not (batch := await input.channel.peek()):
        return None
    return await as_objects(context.run, input, input.channel.take(min(len(batch), _AT_ONCE)), context.rejects)


def _name_after(inputs: Sequence[Description], of_several: str) -> str:
    """What a label calls the records that have been through a function."""
    return inputs[0].id.name if len(inputs) == 1 else of_several


def _cannot_give_back() -> UsageError:
    return UsageError("a stream with a function cannot give back what it has read.", "Only a merge can.")


class _Calls:
    """The first call that fails ends the stream, and closing the run cancels the others."""

    def __init__(self, context: NodeContext, node: Map) -> None:
        self._context, self._run, self._node, self._count = context, context.run, node, node.concurrency or 1
        self._slots, self.room = asyncio.Semaphore(self._count), asyncio.Semaphore(self._count * _AHEAD)
        self._running: set[asyncio.Task[Batch]] = set()
        self.due = asyncio.Queue[asyncio.Task[Batch] | None]()  # in the order of the results; None is the end
        self.input_error: Exception | None = None  # it comes after the results before it

    async def begin_all(self, input: Feed) -> None:
        try:
            while taken := await _take_objects(self._context, input):
                for index, record in enumerate(taken.records):
                    await self.room.acquire()
                    await self._slots.acquire()
                    self._begin(taken.batch.slice(index, index + 1), record)
        except Exception as error:
            self.input_error = error
        if self._running:
            await asyncio.wait(self._running)
        self.due.put_nowait(None)

    def _begin(self, batch: Batch, record: Any) -> None:
        self._running.add(task := self._run.spawn(self._call(batch, record)))
        task.add_done_callback(self._running.discard)
        if self._node.ordered:
            self.due.put_nowait(task)
        else:
            task.add_done_callback(self.due.put_nowait)

    async def _call(self, batch: Batch, record: Any) -> Batch:
        """One that fails keeps its slot."""
        try:
            result = self._node.function(record)
            result = await result if inspect.isawaitable(result) else result
        except Exception as error:
            error.add_note(f"Raised by the function of sm.map, on {batch.place(0)}.")
            raise
        self._slots.release()
        return Batch(ObjectRows([result]), batch.origin)
