"""Passing a stream's records through the caller's own functions."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from typing import Any

from streammerge.errors import UsageError
from streammerge.records.batch import Batch
from streammerge.records.results import refuse_async
from streammerge.records.rows.object_rows import ObjectRows
from streammerge.runtime.feed import Delivery, Feed, Later, Plan, Requirements
from streammerge.runtime.run import Run
from streammerge.structs import dataclass

_AT_ONCE = 1024  # records; the loop stands still while functions are called on them
_AHEAD = 4  # times the concurrency: how many calls may be begun or done, while an earlier one is not


@dataclass(frozen=True)
class FunctionPlan:
    """`plan` must give one feed."""

    plan: Plan
    function: Callable[[Any], Any]
    filters: bool = False  # the function says which records to keep; else it gives the new ones
    concurrency: int | None = None  # given if the function is async
    ordered: bool = True

    async def start(self, run: Run, requirements: Requirements) -> list[Feed]:
        as_objects = replace(requirements, format=Later.of(None), delivery=Later.of(Delivery(typed=True)))
        delivery = Later[Delivery]()
        (feed,) = await self.plan.start(
            run, replace(requirements, delivery=delivery, direct=False) if self.filters else as_objects
        )
        if self.filters:  # the function tells numbers from text, whatever the output does
            run.spawn(_set_typed(delivery, requirements.delivery))
        return [_Applied(run, feed, self)]


async def _set_typed(delivery: Later[Delivery], given: Later[Delivery]) -> None:
    delivery.set(replace(await given.get(), typed=True))


class _Applied(Feed):
    def __init__(self, run: Run, input: Feed, plan: FunctionPlan) -> None:
        channel = run.channel(input.name, input.channel.buffer, live=input.channel.live or bool(plan.concurrency))
        traits = input.traits if plan.filters else replace(input.traits, objects=True)
        super().__init__(input.key, channel, traits, input.formats if plan.filters else [Later.of("jsonl")], [input])
        self._run, self._plan = run, plan
        run.spawn(self._map() if plan.concurrency else self._call(), channel)

    async def _next(self, most: int) -> tuple[Batch, list[Any]] | None:
        channel = self.inputs[0].channel
        if not (batch := await channel.peek()):
            return None
        batch = channel.take(min(len(batch), most))
        return batch, await self._run.compute(
            batch.rows.objects, 0 if isinstance(batch.rows, ObjectRows) else batch.nbytes
        )

    async def _call(self) -> None:
        """Emits   when the input has records."""
        function = self._plan.function
        if self._plan.filters and (layout := await self.inputs[0].planned()).fields:
            self.declare(layout)
        while taken := await self._next(_AT_ONCE):
            batch, results = taken[0], [function(record) for record in taken[1]]
            refuse_async(results, "where" if self._plan.filters else "select")
            if self._plan.filters:
                await self.channel.put(batch.take([index for index, keep in enumerate(results) if keep]))
            else:
                await self.channel.put(Batch(ObjectRows(results), batch.origin))
            await asyncio.sleep(0)

    async def _map(self) -> None:
        """Call the function on so many records at once.

        Emits   each result when it and, if they are ordered, all earlier ones are there.
        Holds   a few times as many results as there are calls at once.
        """
        calls = _Calls(self._run, self._plan)
        self._run.spawn(calls.begin_all(self._next))
        while task := await calls.due.get():
            await self.channel.put(await task)
            calls.room.release()
        if calls.input_error:
            raise calls.input_error

    def unconsumed(self) -> Iterable[Batch]:
        raise UsageError("a stream with a function cannot give back what it has read.", "Only a merge can.")


class _Calls:
    """The first call that fails ends the stream, and closing the run cancels the others."""

    def __init__(self, run: Run, plan: FunctionPlan) -> None:
        self._run, self._plan, self._count = run, plan, plan.concurrency or 1
        self._slots, self.room = asyncio.Semaphore(self._count), asyncio.Semaphore(self._count * _AHEAD)
        self._running: set[asyncio.Task[Batch]] = set()
        self.due = asyncio.Queue[asyncio.Task[Batch] | None]()  # in the order of the results; None is the end
        self.input_error: Exception | None = None  # it comes after the results before it

    async def begin_all(self, take: Callable[[int], Awaitable[tuple[Batch, list[Any]] | None]]) -> None:
        try:
            while taken := await take(_AT_ONCE):
                for index, record in enumerate(taken[1]):
                    await self.room.acquire()
                    await self._slots.acquire()
                    self._begin(taken[0].slice(index, index + 1), record)
        except Exception as error:
            self.input_error = error
        if self._running:
            await asyncio.wait(self._running)
        self.due.put_nowait(None)

    def _begin(self, batch: Batch, record: Any) -> None:
        self._running.add(task := self._run.spawn(self._call(batch, record)))
        task.add_done_callback(self._running.discard)
        if self._plan.ordered:
            self.due.put_nowait(task)
        else:
            task.add_done_callback(self.due.put_nowait)

    async def _call(self, batch: Batch, record: Any) -> Batch:
        """One that fails keeps its slot."""
        try:
            result = self._plan.function(record)
            result = await result if inspect.isawaitable(result) else result
        except Exception as error:
            error.add_note(f"Raised by the function of sm.map, on {batch.place(0)}.")
            raise
        self._slots.release()
        return Batch(ObjectRows([result]), batch.origin)
