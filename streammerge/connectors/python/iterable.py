"""Inputs that are Python iterables."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Collection, Generator, Iterable, Iterator
from contextlib import aclosing
from functools import partial
from itertools import islice
from time import monotonic
from typing import TYPE_CHECKING, Any

from streammerge.connectors.python.cleanup import is_in_finally
from streammerge.connectors.python.one_shot import use_up
from streammerge.describing.input import Input, InputNode, ReadContext
from streammerge.errors import UsageError
from streammerge.plan.description import Description, Pace
from streammerge.records.batch import Batch
from streammerge.records.origin import Span
from streammerge.records.rows.object_rows import ObjectRows
from streammerge.structs import dataclass

if TYPE_CHECKING:
    from streammerge.records.survey import Survey

_TIME_SLICE = 0.005  # an input that never suspends gives up the loop this often


@dataclass(frozen=True, eq=False, kw_only=True)
class IterableInput(InputNode):
    repeatable = False

    items: AsyncIterable[Any] | Iterable[Any]
    batched: bool = False  # each item is a list of records

    async def open(self, context: ReadContext) -> list[Input]:
        return [_Producer(context, self)]


class _Producer(Input):
    """Appends records to a list, which becomes a batch when it is long or when the input suspends."""

    def __init__(self, context: ReadContext, node: IterableInput) -> None:
        run, inputs = context.run, context.env.inputs
        self._run, self._node = run, node
        self._counts = inputs.add(f"input {len(inputs.counts)}", "record", context.options)
        channel = run.channel(self._counts.id.name, context.buffer, live=isinstance(node.items, AsyncIterable))
        pace = Pace.STORED if self.rereadable else Pace.PIPED
        super().__init__(Description(self._counts.id, pace, format="jsonl", objects=True), channel)
        self._loose: list[Any] = []
        self._check_at = 1  # the one comparison that each record costs
        self._iterator: Any = None
        self._closing = False
        is_one_shot = isinstance(node.items, Iterator | AsyncIterator)
        self._release = use_up(context.env, node, node.items, self._description) if is_one_shot else lambda: None
        run.spawn(self._produce(), channel, tidying=lambda: self._closing or is_in_finally(self._iterator))

    async def _produce(self) -> None:
        items = self._node.items
        await self._run.begun.wait()
        try:
            self._iterator = aiter(items) if isinstance(items, AsyncIterable) else iter(items)
            try:
                if self._node.batched:
                    await self._pass_lists()
                elif isinstance(items, AsyncIterable):
                    await self._pass_records(self._iterator)
                else:
                    await self._pass_collection(isinstance(items, Collection))
            finally:
                self._flush()
                self._release()
                await self._close()
        except asyncio.CancelledError as error:
            if not self._run.closing:
                raise RuntimeError(f"{self._description} was cancelled before its end") from error
            raise
        except Exception as error:
            error.add_note(f"Raised by {self._description} of a streammerge operation.")
            raise

    async def _pass_records(self, iterator: AsyncIterator[Any]) -> None:
        loose, append, loop = self._loose, self._loose.append, asyncio.get_running_loop()
        since = 0.0
        async for record in iterator:
            append(record)
            if len(loose) < self._check_at:
                continue
            if self._run.closing:
                return
            room = self.channel.buffer - len(self.channel) % self.channel.buffer
            if len(loose) == 1:
                loop.call_soon(self._flush)  # runs as soon as the input suspends
                since = monotonic()
            if len(loose) >= room or self.channel.full:
                self._flush()
                await self._pause()
            elif monotonic() - since > _TIME_SLICE:
                await asyncio.sleep(0)
            else:
                self._check_at = min(2 * len(loose), room)

    async def _pass_collection(self, in_memory: bool) -> None:
        if not in_memory:  # a generator may be slow, and its first record must not wait for the others
            async with aclosing(_each(self._iterator)) as records:
                return await self._pass_records(records)
        while some := list(islice(self._iterator, self.channel.buffer)):
            self._push(some)
            await self._pause()
        return None

    async def _pass_lists(self) -> None:
        iterator = self._iterator
        async for records in iterator if isinstance(iterator, AsyncIterator) else _each(iterator):
            if isinstance(records, str | bytes | dict) or not isinstance(records, Iterable):
                raise UsageError(f"from_batches needs lists of records, not a {type(records).__name__}.")
            self._push(list(records))
            if self._run.closing:
                return
            await self._pause()

    async def _pause(self) -> None:
        await asyncio.sleep(0)
        await self.channel.room()

    def _flush(self) -> None:
        self._check_at = 1
        if self._loose:
            self._push(self._loose.copy())
            self._loose.clear()

    def _push(self, records: list[Any]) -> None:
        first = self.channel.pushed + 1
        self._counts.add(len(records))
        self.channel.push(Batch(ObjectRows(records), Span(self._counts.id, range(first, first + len(records)))))

    async def _close(self) -> None:
        self._closing = True
        if hasattr(self._iterator, "aclose"):
            await self._iterator.aclose()
        elif isinstance(self._iterator, Generator):
            self._iterator.close()

    @property
    def rereadable(self) -> bool:
        return not self._node.batched and isinstance(self._node.items, Collection)

    async def scan(self, survey: "Survey") -> None:
        assert isinstance(self._node.items, Collection)
        rows = ObjectRows(list(self._node.items))
        if survey.nests:
            await self._run.compute(partial(survey.add, rows))
        else:
            survey.add_names(rows.fields())

    @property
    def _description(self) -> str:
        items = self._node.items
        return f"{self.channel.name} ({getattr(items, '__name__', type(items).__name__)})"


async def _each(items: Iterable[Any]) -> AsyncGenerator[Any, None]:
    for item in items:
        yield item
