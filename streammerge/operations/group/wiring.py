"""The wiring of a group, and its operator."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from streammerge.expressions.errors import BadValue
from streammerge.expressions.nodes import Frame
from streammerge.kernel.binding import Ints
from streammerge.messages import say
from streammerge.operations.by_key import StepByKey
from streammerge.operations.columns.assembly import sparing_bad
from streammerge.operations.group.aggregates import Arrival, Count
from streammerge.operations.group.binding import BoundGroup, bind_group, uses_of_group
from streammerge.operations.group.folding import Aggregation, records_in
from streammerge.operations.group.open import Open, Ranks
from streammerge.operations.group.options import GroupOptions
from streammerge.operations.group.periods import Periods, key_of
from streammerge.operations.inputs.input import StepInput
from streammerge.operations.step import StepNode
from streammerge.plan.binding import BoundNode
from streammerge.plan.description import Pace
from streammerge.plan.schema import Schema
from streammerge.plan.uses import Uses
from streammerge.records.batch import Batch
from streammerge.records.keys.array_keys import ArrayKeys
from streammerge.records.keys.entries import entries, newest, state_in
from streammerge.records.keys.time_keys import NO_TIME, keys_of, times_of
from streammerge.records.origin import BadRecord, Span
from streammerge.records.rows.table_rows import TableRows
from streammerge.records.schema.scalars import SECOND
from streammerge.runtime.channel import Channel
from streammerge.runtime.feed import BRIEFLY
from streammerge.runtime.watermark import Watermark, Watermarks

_MANY = 100_000  # records, which are worth folding by themselves
_NEED_NOT_WAIT = say("Check what writes to it, or let periods end without a quiet input with {--idle-timeout}.")
_GONE_BY = say("Allow for more with {--lateness} or a longer timeout.")


class Taken(NamedTuple):
    """What some records add to the stores."""

    groups: Batch
    seen: Mapping[str, Batch]  # by distinct count


class Group(StepByKey[GroupOptions, BoundGroup]):
    @classmethod
    def bind(cls, node: StepNode, inputs: Sequence[Schema]) -> BoundGroup:
        return bind_group(node.name, cast(GroupOptions, node.options), inputs)

    @classmethod
    def uses(cls, options: GroupOptions, index: int, inputs: Sequence[Schema], wanted: Uses) -> Uses:
        return uses_of_group(options, index, wanted)

    def start(self) -> None:
        self._open = Open(self._aggregation)
        super().start()

    @property
    def _aggregation(self) -> Aggregation:
        return self.bound.aggregation

    @property
    def _periods(self) -> Periods:
        return cast(Periods, self._aggregation.periods)

    @property
    def _depends_on_a_pipes_types(self) -> bool:
        """What has been folded cannot be read again by a wider type, so all of a pipe is looked at first."""
        reads_values = any(not name.startswith(("key(", "count(")) for name in self._aggregation.aggregates)
        return reads_values and self.schema.pace == Pace.PIPED and not self.settings.goes_by_time

    async def operate(self) -> None:
        options = self.settings
        await self.hear(min(options.idle_timeout or BRIEFLY, BRIEFLY) if options.goes_by_time else None)
        if self._depends_on_a_pipes_types:
            await self.context.survey()
        aggregates = self._aggregation.aggregates
        self._open = self.scope.keep("open", Open(self._aggregation))
        self._ranks = self.scope.keep("ranks", Ranks())
        distinct = [name for name, each in aggregates.items() if isinstance(each, Count) and each.distinct]
        among = 1 + len(distinct)
        self._groups = self.keyed_store("groups", lambda some: self._aggregation.fold(some), among=among)
        self._seen = {name: self.keyed_store(name, self._without_written, among=among) for name in distinct}
        self._lateness, self._watermarks = round((options.lateness or 0) * SECOND), Watermarks(options.idle_timeout)
        for input in self.stages:
            self.connect(input)
        self.begin()
        await self.consume_to_the_end()

    def channel_of(self, input: StepInput) -> Channel:
        self._ranks.add(input.feed.key)
        if self.settings.goes_by_time:
            self.run.starvation.watch(input.channel, _NEED_NOT_WAIT)
        else:
            input.drain()
        return input.channel

    def rebind(self, node: BoundNode) -> None:
        self._open.rebind(cast(BoundGroup, node.bound).aggregation)
        super().rebind(node)

    def forget(self, stage: StepInput) -> None:
        self._ranks.forget(stage.feed.key)
        super().forget(stage)

    def holdings(self) -> dict[str, Any]:
        return {"held": self._open.records} if self.settings.goes_by_time else {}

    async def consume(self) -> None:
        """Fold each record into its group.

        Emits   when every input has ended; under `sorted`, a period when every input has passed it or is idle.
        Holds   an entry for each group that has not been written, on disk past the memory budget.
        """
        if self.settings.goes_by_time:
            return await self._consume_by_time()
        for channel in self.channels:
            while batch := await channel.peek():
                await self._take(channel, batch, {})
        return None

    async def _consume_by_time(self) -> None:
        await self._write_closed()
        while unfinished := [channel for channel in self.channels if not channel.done]:
            marks = await self._watermarks.look(unfinished)
            if (floor := self._floor(marks)) > self.progress.floor:
                self.progress.floor = floor
                await self._write_closed()
            elif ready := [mark for mark in marks if mark.head]:
                mark = min(ready, key=lambda mark: self.progress.of(self.names[mark.channel]))
                await self._take(mark.channel, batch := cast(Batch, mark.head), self._late(mark, marks, batch))
            elif any(mark.is_empty for mark in marks):
                await self._watermarks.wait(marks)

    def _floor(self, marks: Sequence[Watermark]) -> float:
        """The start of the first period that is still open."""
        reached = self.lowest_time([mark.channel for mark in marks if not mark.is_idle])
        if reached == math.inf and any(mark.is_idle for mark in marks) and self.progress.highest:
            return self._after_the_last
        return self._periods.of_one(int(reached) - self._lateness) if math.isfinite(reached) else -math.inf

    @property
    def _after_the_last(self) -> float:
        """A floor that closes every period that has had a record."""
        return max(self._periods.of_one(max(self.progress.highest.values())) + 1, self.progress.floor)

    def _late(self, own: Watermark, marks: Sequence[Watermark], batch: Batch) -> dict[int, BadRecord]:
        """A record is judged as if all before it had come one by one, and every file had been read as far."""
        others = [mark.channel for mark in marks if mark is not own and mark.channel.live and not mark.is_idle]
        times, lowest = times_of(batch), self.lowest_time(others)
        periods = self._periods.of(times)
        is_late = (periods < self.progress.floor) | (times == NO_TIME)
        if lowest > -math.inf:
            passed = self.progress.at_each(self.names[own.channel], times, lowest) - self._lateness
            behind = np.flatnonzero(times < passed)
            is_late[behind] |= periods[behind] < self._periods.of(passed[behind])
        return {index: self._refusal(own.channel, batch, index) for index in np.flatnonzero(is_late).tolist()}

    def _refusal(self, channel: Channel, batch: Batch, index: int) -> BadRecord:
        time = self.shown_time(channel, batch.rows, index)
        if times_of(batch.slice(index, index + 1))[0] == NO_TIME:
            return batch.bad(
                index,
                f"{time} is in no period.",
                say("Correct the record, or leave it out with a {--where} of its input."),
            )
        problem = f"{time} is late: its period has been written."
        return batch.bad(index, problem, _GONE_BY, fatal=self.settings.late == "error", kind="late")

    async def _take(self, channel: Channel, batch: Batch, late: Mapping[int, BadRecord]) -> None:
        size = batch.nbytes + sum(store.work for store in self._seen.values())
        good, terms = batch.without(list(late)), self._open.terms
        taken, bad = await self.run.compute(partial(self._taken, self._ranks[self.names[channel]], good), size)
        if terms != self._open.terms:  # it has been bound again meanwhile, so the batch is taken anew
            return
        channel.drop(len(batch))
        if taken:
            self._groups.add(taken.groups)
            self._open.records += records_in(taken.groups)
            for name, seen in taken.seen.items():
                self._seen[name].add(seen)
        if good and self.settings.goes_by_time:
            self.progress.note(self.names[channel], times_of(good))
        self.context.counts.events.update("late" for each in late.values() if each.kind == "late")
        await self.context.rejects.emit(self.channel, [], [*late.values(), *bad])
        for store in (self._groups, *self._seen.values()):
            await store.tidy()

    def _taken(self, input: int, batch: Batch) -> tuple[Taken | None, list[BadRecord]]:
        def good_places(start: int, stop: int) -> Ints:
            self._entries_of(input, batch.slice(start, stop))
            return np.arange(start, stop)

        try:
            return self._entries_of(input, batch) if batch else None, []
        except BadValue:
            good, bad = sparing_bad(good_places, partial(_refused, batch), range(len(batch)))
            return self._entries_of(input, batch.take(np.concatenate(good))) if good else None, bad

    def _entries_of(self, input: int, batch: Batch) -> Taken:
        def unseen(name: str, places: Ints, values: ArrayKeys) -> Ints:
            pairs = values.followed_by(keys.take(places))
            new = self._seen[name].unseen(pairs)
            seen[name] = entries(pairs.take(new), {part: each[places[new]] for part, each in state.items()}).compact()
            return places[new]

        options, seen, state = self.settings, dict[str, Batch](), {}
        keys = cast(ArrayKeys, keys_of(batch)) if options.key else ArrayKeys(np.zeros(len(batch), np.int64))
        times = times_of(batch) if options.time and batch else None
        if options.every and times is not None:
            state = {Aggregation.PERIOD: (periods := self._periods.of(times))}
            keys = self._periods.in_front_of(periods, keys if options.key else None)
        arrival = Arrival(Frame({"a": batch.rows.defragmented()}, np.arange(len(batch))), input, times, unseen)
        groups = self._aggregation.start(arrival, keys.joined([keys]), state, batch.origin.resolved())
        return Taken(self._aggregation.fold(groups).compact() if len(groups) > _MANY else groups, seen)

    def _without_written(self, seen: Batch) -> Batch:
        seen, floor = newest(seen), self.progress.floor
        return seen if floor == -math.inf else seen.take(np.flatnonzero(state_in(seen)[Aggregation.PERIOD] >= floor))

    async def _write_closed(self) -> None:
        if self.progress.floor > -math.inf:
            await self._write(key_of(int(self.progress.floor)))

    async def finish(self) -> None:
        options = self.settings
        self.check_at_end()
        if not (options.key or options.every or len(self._groups)):
            origin = Span(self.schemas[0].sources[0].id, [0])
            none = self._entries_of(0, Batch(TableRows({}, 0), origin.slice(0, 0))).groups
            self._groups.add(self._aggregation.of_no_records(none, ArrayKeys(np.zeros(1, np.int64)), origin))
        if options.goes_by_time and self.progress.highest:  # the next run may bring a further stdin
            self.progress.floor = self._after_the_last
        await self._write(None)

    async def _write(self, below: bytes | None) -> None:
        while front := await self._groups.front(below):
            groups = front.entries
            refused = partial(self._refused_group, groups)
            compute = partial(sparing_bad, partial(self._records, groups), refused, range(len(groups)))
            records, bad = await self.run.compute(compute, groups.nbytes)
            self._groups.drop(front)
            self._open.records -= records_in(groups)
            for seen in () if self._open.records else self._seen.values():
                seen.clear()
            await self.context.rejects.emit(self.channel, records, bad)

    def _records(self, groups: Batch, start: int, stop: int) -> Batch:
        return self._aggregation.records(groups.slice(start, stop))

    def _refused_group(self, groups: Batch, index: int, error: BadValue) -> BadRecord:
        return _refused(self._aggregation.as_it_stands(groups.slice(index, index + 1)), 0, error)


def _refused(batch: Batch, index: int, error: BadValue) -> BadRecord:
    fatal = error.ends_the_run(batch.place(index).input)
    return batch.bad(index, error.problem, error.remedy, fatal=fatal, part=error.of_part)
