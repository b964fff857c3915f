"""The wiring of a dedupe, and its operator."""

import asyncio
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from streammerge.errors import UsageError, shown
from streammerge.kernel.binding import Ints, Mask
from streammerge.kernel.texts import Texts
from streammerge.messages import say
from streammerge.operations.by_key import BoundByKey, StepByKey, bind_key_and_time
from streammerge.operations.dedupe.options import DedupeOptions
from streammerge.operations.dedupe.repeats import NO_FLOOR, Verdict, apart_in_time, first_of_each
from streammerge.operations.inputs.alignment import align, declared_among
from streammerge.operations.inputs.binding_times import of_milliseconds
from streammerge.operations.inputs.input import StepInput
from streammerge.operations.inputs.whole import Parts, WholeKeys, bind_whole
from streammerge.operations.merge.late import Lateness
from streammerge.operations.step import StepNode
from streammerge.plan.description import Pace
from streammerge.plan.schema import Schema
from streammerge.plan.uses import Uses
from streammerge.records.batch import Batch
from streammerge.records.keys.array_keys import ArrayKeys, HashFinder
from streammerge.records.keys.entries import newest, state_in
from streammerge.records.keys.identities import Identities
from streammerge.records.keys.keyer import Null
from streammerge.records.keys.keys import Keys, ListKeys
from streammerge.records.keys.time_keys import NO_TIME, Times, keys_of, times_of
from streammerge.records.schema.scalars import SECOND
from streammerge.runtime.channel import Channel, any_ready
from streammerge.runtime.feed import BRIEFLY
from streammerge.runtime.state import PartName
from streammerge.structs import dataclass


@dataclass(frozen=True)
class BoundDedupe(BoundByKey):
    whole: Mapping[PartName, Parts]  # by input, if there is no key


class Clock:
    """Counts the nanoseconds for which the job has run, through its restarts."""

    def __init__(self) -> None:
        self._now = asyncio.get_running_loop().time
        self._start = self._now()

    def read(self) -> int:
        return round((self._now() - self._start) * SECOND)

    def snapshot(self) -> int:
        """In whole seconds, so that an idle job seldom has a checkpoint to write."""
        return self.read() // SECOND

    def restore(self, saved: int) -> None:
        self._start -= saved


class Dedupe(StepByKey[DedupeOptions, BoundDedupe]):
    @classmethod
    def bind(cls, node: StepNode, inputs: Sequence[Schema]) -> BoundDedupe:
        options = cast(DedupeOptions, node.options)
        for source in () if options.within else (source for input in inputs for source in input.sources):
            if source.pace == Pace.ENDLESS:
                raise UsageError(
                    f"{shown(source.id.name, 400)} never ends, so dedupe would have to remember its keys for ever.",
                    say("Say how far apart a repeat can be, as in {--within:1h}."),
                )
        aligned, keys = align(options, inputs, label=options.label), bind_key_and_time(options, inputs)
        fittings, whole = aligned.fittings, {}
        if not options.key:
            whole, names = bind_whole(inputs, aligned.combined, options.folding), set(aligned.combined.names)
            fittings = [
                replace(fitting, declared=declared_among(names, input, aligned.combined))
                for fitting, input in zip(fittings, inputs, strict=True)
            ]
        output = Schema.after(inputs, node.name, aligned.layout, inputs[0].order if len(inputs) == 1 else "any")
        unseen = [name for key in keys.values() for name in key.unseen]
        warnings = {**aligned.warnings, **of_milliseconds(keys)}
        return BoundDedupe([output], fittings, keys, whole, warnings=warnings, unseen=unseen)

    @classmethod
    def uses(cls, options: DedupeOptions, index: int, inputs: Sequence[Schema], wanted: Uses) -> Uses:
        reads_all = not (options.key or all(input.objects for input in inputs))
        return super().uses(options, index, inputs, wanted) | Uses(every_name=reads_all, every_type=reads_all)

    async def operate(self) -> None:
        options = self.settings
        await self.hear(None if options.needs_every_field or options.defaults else BRIEFLY)
        self._within, self._lateness = (round((each or 0) * SECOND) for each in (options.within, options.lateness))
        self._store = self.keyed_store("keys", self._without_forgotten if options.within else newest)
        self._clock = self.scope.keep("clock", Clock()) if options.within and not options.time else None
        self._whole = (
            None
            if options.key
            else self.scope.keep("fields", WholeKeys(options.folding, lambda name: name != options.label))
        )
        self._late = Lateness(options.late, self.context.counts, say("{--lateness}"), "may be an unnoticed repeat")
        self._forgets = bool(options.lateness) or self.schema.pace == Pace.ENDLESS  # a file may be in any order
        self._identities = Identities()
        self._are_endless: set[Channel] = set()
        for input in self.stages:
            self.connect(input)
        self.begin()
        await self.consume_to_the_end()

    def channel_of(self, input: StepInput) -> Channel:
        if input.feed.schema.endless:
            self._are_endless.add(input.channel)
        else:
            input.drain()
        return input.channel

    def forget(self, stage: StepInput) -> None:
        self._are_endless.discard(stage.channel)
        super().forget(stage)

    async def consume(self) -> None:
        """Pass on the records that are no repeats: those of each input that ends in turn, and then whatever is ready.

        Emits   when an input whose turn it is has records.
        Holds   an entry for each key that it remembers, on disk past the memory budget.
        """
        while unfinished := [channel for channel in self.channels if not channel.done]:
            ending = next((channel for channel in unfinished if channel not in self._are_endless), None)
            if not ending:
                await any_ready(unfinished)
            for channel in [ending] if ending else unfinished:
                if (ending or channel.ready) and (batch := await channel.peek()):
                    await self._pass(channel, batch)

    async def _pass(self, channel: Channel, batch: Batch) -> None:
        name, times, floors = self.names[channel], None, np.full(len(batch), NO_FLOOR)
        if self._clock:
            times = np.full(len(batch), self._clock.read())
            floors = times - self._within
        elif self.settings.time:
            times = times_of(batch)
            floors = self._floors(channel, times) if self._forgets else floors
        is_late = np.zeros(len(batch), np.bool_) if times is None else self._are_late(times, floors)
        size = 0 if batch.has_objects else batch.nbytes + self._store.work
        passed, entries = await self.run.compute(partial(self._judged, name, batch, times, floors, is_late), size)
        channel.drop(len(batch))
        self._store.add(entries)
        if times is not None:
            self.progress.note(name, times)
            self.progress.floor = max(self.progress.floor, int(floors[-1]))
        late = np.flatnonzero(is_late) if self.settings.late != "emit" else passed[is_late[passed]]
        bad = self._late.refusals(batch, late.tolist(), partial(self.shown_time, channel, batch.rows))
        if repeats := len(batch) - len(passed) - len(bad):
            self.context.counts.events["duplicates"] += repeats
        await self.context.rejects.emit(self.channel, [batch if len(passed) == len(batch) else batch.take(passed)], bad)
        await self._store.tidy()

    def _floors(self, channel: Channel, times: Times) -> Times:
        """For each record, the time before which a key has been forgotten when it comes."""
        timeout, now = self.settings.idle_timeout or math.inf, asyncio.get_running_loop().time()
        others = [each for each in self.channels if each is not channel and now - (each.silent_since or now) < timeout]
        least = max(self.progress.floor, NO_FLOOR)
        if (lowest := self.lowest_time(others)) == -math.inf:
            return np.full(len(times), least)
        reached = self.progress.at_each(self.names[channel], times, lowest)
        return np.where(reached != NO_TIME, np.maximum(reached - self._lateness - self._within, least), least)

    def _are_late(self, times: Times, floors: Times) -> Mask:
        late: Mask = (floors != NO_FLOOR) & (times != NO_TIME) & (times - self._within < floors)
        return late

    def _judged(self, name: PartName, batch: Batch, times: Times | None, floors: Times, is_late: Mask) -> Verdict:
        """A record with no key or no time is never a repeat."""
        keys = self._keys_of(name, batch)
        is_free = np.zeros(len(batch), np.bool_) if self._whole else self._are_null(keys)
        is_free |= False if times is None else times == NO_TIME
        is_refused = is_late & (self.settings.late != "emit")
        places: Ints = np.flatnonzero(~(is_free | is_refused))
        keys = keys if len(places) == len(batch) else keys.take(places)
        keys = self._identities.keys(keys.values) if isinstance(keys, ListKeys) else keys
        if times is None or not len(places):
            passed, entries = first_of_each(self._store, keys)
        else:
            passed, entries = apart_in_time(self._store, keys, times[places], self._within, floors[places])
        is_free[places[passed]] = True
        return Verdict(np.flatnonzero(is_free & ~is_refused), entries)

    def _keys_of(self, name: PartName, batch: Batch) -> Keys:
        if not self._whole:
            return keys_of(batch)
        if self.schema.objects:
            return self._whole.of_objects(batch.records())
        return self._whole.of_rows(batch.rows, self.bound.whole[name])

    def _are_null(self, keys: Keys) -> Mask:
        """In every part."""
        if isinstance(keys, ListKeys):
            parts = (key if isinstance(key, tuple) else [key] for key in keys.values)
            return np.array([all(each is None or type(each) is Null for each in key) for key in parts], np.bool_)
        if not isinstance(values := cast(ArrayKeys, keys).values, Texts):
            return np.zeros(len(keys), np.bool_)
        null = b"".join(b"\0" if each.part.nulls_first else b"\5" for each in self.keys["key"].bound.shared)
        return HashFinder(ArrayKeys(Texts.of([null]))).look_up(ArrayKeys(values)) >= 0

    def _without_forgotten(self, entries: Batch) -> Batch:
        entries, floor = newest(entries), self.progress.floor
        return entries.take(np.flatnonzero(state_in(entries)["latest"] >= floor)) if floor > NO_FLOOR else entries
