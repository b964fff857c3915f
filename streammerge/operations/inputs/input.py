"""One input of a step: its layout, and the stage that takes its records in."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from streammerge.formats.options import InputOptions
from streammerge.operations.inputs.description import (
    refuse_ambiguous_numbers,
    with_input_options,
    with_options,
)
from streammerge.operations.inputs.intake import Intake
from streammerge.operations.inputs.known_layout import KnownLayout
from streammerge.operations.inputs.turns import Turns
from streammerge.records.batch import Batch
from streammerge.records.origin import BadRecord
from streammerge.records.rows.object_rows import ObjectRows
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.layout import Field, Layout, loose, match, union
from streammerge.records.schema.shape import Shape
from streammerge.records.schema.tally import Unsettled
from streammerge.records.schema.types import Type
from streammerge.runtime.channel import Channel
from streammerge.runtime.feed import Feed, Requirements
from streammerge.runtime.run import Run
from streammerge.runtime.state import Scope

if TYPE_CHECKING:
    from streammerge.records.survey import Survey

_ONLY_JSON = "Write JSON, or declare every field in advance with --names."
_NEW_HEADER = "Write JSON, or start again with a new output, whose header will then have it."
_NEW_PARTS = "Write JSON, or parts with roll in a job file."
_NEW_OUTPUT = " If the output has a header, give the job a new output as well."


class Input:
    """What lies between a feed and the operator that reads it.

    A step describes it, sets up its `intake`, lets the operators restore what they hold of it, and starts it.
    """

    def __init__(
        self, run: Run, feed: Feed, requirements: Requirements, scope: Scope, *, spool: bool | None = None
    ) -> None:
        self.feed = feed
        self.scope = scope
        self.channel = feed.channel  # what the operator reads
        self.intake = Intake()
        self.known = scope.keep("layout", KnownLayout(run, feed, requirements))
        self.surveyor = self.known.surveyor
        self.settle: Callable[[], Awaitable[None]] = self.see_all  # what to do when the intake is `Unsettled`
        self.described = False
        self.as_read: Layout | None = None  # None for an input with no records and no header
        self.layout: Layout | None = None  # after renames
        self.sample: Rows | None = None
        self.drains = False  # it spills whenever it is full before its turn
        self.run, self._requirements = run, requirements
        self._memory: Any = None  # the intake's, when it last handed records over
        run.starvation.inputs.add(feed.channel)
        if not feed.traits.objects:  # even the output's format may wait for it
            run.starvation.expect_layout(feed.channel)
        if feed.channel.live and (feed.traits.spills or spool):
            run.let_spill(feed.channel, lambda: self.surveyor.holding or (self.drains and not self.channel.visited))

    @property
    def provisional(self) -> bool:
        return self.known.provisional

    @property
    def live(self) -> bool:
        """Whether its types rest on a sample for good."""
        return not (self.known.complete or self.surveyor.can_see_all or self.feed.traits.objects)

    @property
    def may_bring_any_field(self) -> bool:
        """So an option that names a field which it lacks is no mistake. `check` may look before a file has begun."""
        unseen = self.layout is None or (self.layout.open and self.run.resumed)
        return self.feed.traits.forgiving or (self.feed.traits.endless and unseen)

    def type_beyond(self, name: str) -> Type | None:
        """The type of a path such as user.id, or of a late field that the layout lacks."""
        type, options = self.surveyor.type_of_path(name, self.known.beyond), self.feed.options
        return with_input_options(options.types.get(name, type), options) if options else type

    def holds_values(self, name: str) -> bool:
        """Whether a field comes from a format that stores values, such as JSON or Parquet, rather than as text."""
        own = self.layout.by_name.get(name) if self.layout else None
        return own is None or own.json or bool(own.type and own.type.is_stored)

    async def describe(self, *, whole: bool) -> None:
        """Learn the layout. `whole` asks for every field of a JSON file, not only those of its sample."""
        async with self.run.sampling if self.feed.deferred else nullcontext():
            sample = await self.known.learn(self.intake.reserved, whole=whole)
        self._apply_options(None if self.feed.deferred else sample)
        self.described = True
        delivery = self._requirements.delivery.now()
        if self.layout and delivery and delivery.typed and not self.may_bring_any_field:
            refuse_ambiguous_numbers(self.layout, self.feed.name)

    def assume(self, names: Sequence[str]) -> None:
        """Do without the sample of an input that has given no record."""
        fields = (Field(self.surveyor.as_read(name.partition(".")[0]), json=True) for name in names)
        self.known.layout, self.known.settled = Layout(tuple(dict.fromkeys(fields)), open=True, tentative=True), True

    async def see_all(self) -> None:
        """Make its types those of all its records, while it runs. The output's layout stays as it is."""
        if self.provisional:
            await self.known.take_all()
            self.as_read, (self.layout, _) = self.known.layout, self._with_options()
            self.intake.respell({field.name: field.type for field in self.layout or ()})

    async def find_every_field(self) -> None:
        """Look past the sample for the fields of JSON, if that can be done. This is before it has started."""
        if self.layout and (self.provisional or self.feed.rereadable):
            await self.known.take_all(finds_fields=True)
            self._apply_options(self.sample.unshaped() if self.sample else None)

    async def type_every_field(self) -> None:
        """Before it has been fitted to the output."""
        if self.provisional or (self.surveyor.whole and self.feed.rereadable):
            await self.known.take_all(every_field=True)
            self._apply_options(self.sample.unshaped() if self.sample else None)

    async def scanned(self, like: "Survey", shared: Layout) -> "Survey":
        """All the records of a `rereadable` input, under the names that they have in a `shared` layout."""
        names = {own: name for name, own in match(self.layout or Layout(), shared).items()}
        slots = self.intake.own.slots if self.intake.own else ()
        names |= {slot.source: names.get(slot.name, slot.name) for slot in slots if slot.source}
        only = like.only and {*like.only, *(loose(old) for old, new in names.items() if like.covers(new))}
        survey = replace(like.blank(), only=only, nulls=self.feed.options.nulls if self.feed.options else None)
        await self.feed.scan(survey)
        survey.tallies = {names.get(name, name): tally for name, tally in survey.tallies.items()}
        return survey

    def _apply_options(self, sample: Rows | None) -> None:
        self.as_read, (self.layout, self.intake.own) = self.known.layout, self._with_options()
        self.sample = sample.shaped(self.intake.own) if sample and self.intake.own else sample

    def _with_options(self) -> tuple[Layout | None, Shape | None]:
        feed, layout, shape = self.feed, self.known.layout, None
        if feed.options:
            renamed, shape = with_options(layout or Layout(open=True), feed)
            layout = layout and renamed
        is_guess = self.known.layout and self.known.layout.tentative
        if layout and (
            is_guess or any(s.traits.forgiving and s.options and not s.options.names for s in feed.sources())
        ):
            layout = replace(layout, tentative=True)
        return layout, shape

    async def reject_if_all_bad(self) -> bool:
        """Try the sample on a copy of the intake, before this input has started."""
        channel, sampled = self.feed.channel, self.known.sampled
        raw = await channel.peek(sampled)
        assert raw
        raw = raw.slice(0, sampled)
        _, bad = await self.run.compute(partial(replace(self.intake), raw.with_rows(raw.rows.defragmented())))
        if len(bad) < len(raw) or self._requirements.preview:
            return False
        rejected, error = self.run.rejects.add(list(bad.values()))
        channel.drop(rejected)
        await self.run.rejects.flush()
        if error:
            raise error
        return True

    def close_layout(self, remedy: str = "") -> None:
        """Make a field that the layout does not have an error."""
        has_header = self.as_read and not self.as_read.open and not self.feed.traits.forgiving
        if self.scope:  # a restart finds the fields that were saved, and the header that was written
            remedy = (remedy or (_NEW_PARTS if has_header else _ONLY_JSON)) + _NEW_OUTPUT
        remedy = remedy or (_NEW_HEADER if has_header else _ONLY_JSON)
        self.intake.known, self.intake.why_closed = set(self.as_read.names if self.as_read else ()), remedy

    def add_stage(self) -> None:
        """Put a channel between the feed and the operator, for the intake to fill."""
        self.channel = self.next_channel()

    def next_channel(self) -> Channel:
        """A channel for a stage that reads this input."""
        channel = self.run.channel(self.feed.name, self.channel.buffer, live=self.channel.live)
        channel.upstream = self.channel
        self.run.starvation.inputs.add(channel)
        return channel

    def start(self, turns: Turns | None = None) -> None:
        """If its feed is deferred, that waits for one of the step's `turns`."""
        self.sample, self.known.settled = None, True  # only now, since the key was typed by the same sample
        self.scope.keep("intake", self)
        self._memory = self.intake.snapshot() if self.scope else None
        taken_over = self._requirements.intercept and self._requirements.intercept(self)
        if self.channel is not self.feed.channel and not taken_over:
            work = self._take_in_turn(turns or Turns(1)) if self.feed.deferred else self._take_in()
            self.run.spawn(work, self.channel)

    async def _take_in_turn(self, turns: Turns) -> None:
        async with turns.of(self.channel):
            self.feed.begin_reading()
            await self._take_in()
            self.channel.end()

    async def _take_in(self) -> None:
        """Apply the intake to each batch.

        Emits   every good record, up to the first that can be neither passed on nor rejected.
        Holds   nothing: records stay in the feed's channel until they are in the operator's.
        """
        run, input = self.run, self.feed.channel
        while raw := await input.peek():
            size = 0 if isinstance(raw.rows, ObjectRows) else raw.nbytes // 16
            try:
                async with self.surveyor.turn:
                    batch, bad = await run.compute(partial(self._taken_in, raw), size)
            except Unsettled:
                await self.settle()
                continue
            rejected, error = run.rejects.add(list(bad.values())) if bad else (0, None)
            count = list(bad)[rejected] if error else len(raw)
            input.drop(count)
            self.channel.push(batch.slice(0, count).without(list(bad)[:rejected]))
            run.moved = True
            if self.intake.behind:
                run.counters.events["late"] += self.intake.behind
                self.intake.behind = 0
            if self.scope and not error:
                self._memory = self.intake.snapshot()
            del raw, batch
            if bad:
                await run.rejects.flush()
            if error:
                raise error
            await self.channel.room()

    def _taken_in(self, raw: Batch) -> tuple[Batch, dict[int, BadRecord]]:
        raw = raw.with_rows(raw.rows.defragmented())
        result = self.intake(raw)
        if self.provisional:
            self.surveyor.count_passing(raw.rows)
        return result

    def unconsumed(self) -> Iterable[Batch]:
        if self.channel is not self.feed.channel:
            yield from self.channel.remaining()
        for batch in self.feed.unconsumed():
            yield batch if isinstance(batch.rows, ObjectRows) else self.intake.shaped(batch)

    # Records are saved with their keys. If the key's type has been corrected since, they are keyed anew.

    def snapshot(self) -> dict[str, Any]:
        return {"keying": self.intake.keying, "memory": self._memory, "queue": self.channel.snapshot()}

    def restore(self, saved: Mapping[str, Any]) -> None:
        rekeys = saved["keying"] != self.intake.keying
        self.channel.restore([self._judged(batch) if rekeys else batch for batch in saved["queue"]])
        self.intake.restore(saved["memory"], rekeys=rekeys)

    @cached_property
    def rekeys(self) -> bool:
        """Asked by the operators that hold this input's records, which restore theirs before it starts."""
        saved = self.scope.saved("intake")
        return saved is not None and saved["keying"] != self.intake.keying

    def restored(self, batch: Batch | None) -> Batch | None:
        """Saved records that have yet to go out, oldest first. Under a new key they are judged as new ones are."""
        return (self._judged(batch) if batch and self.rekeys else batch) or None

    def remembered(self, batch: Batch | None) -> Batch | None:
        """Saved records that only mark how far the keys had come. One that does not fit a new key is forgotten."""
        return self.intake.remembered(batch) if self.rekeys else batch

    def _judged(self, batch: Batch) -> Batch:
        batch, bad = self.intake.rekeyed(batch)
        if error := self.run.rejects.add(list(bad.values()))[1]:
            raise error
        return batch.without(list(bad))


async def describe_all(
    run: Run, inputs: Sequence[Input], *, whole: bool, patience: float | None = None
) -> dict[Input, asyncio.Task[None]]:
    """Describe inputs concurrently. Gives those that are still silent after `patience` seconds."""

    async def until_done(some: Sequence[asyncio.Task[None]], timeout: float | None) -> None:
        if some:
            await asyncio.wait(some, timeout=timeout, return_when=asyncio.FIRST_EXCEPTION)
        for task in tasks.values():
            if task.done():
                task.result()

    tasks = {input: run.spawn(input.describe(whole=whole)) for input in inputs}
    for input in inputs:
        run.starvation.expect_layout(input.feed.channel)
    await until_done(list(tasks.values()), patience)
    # An input that has spoken, like a file, is about to be described.
    while heard := [task for input, task in tasks.items() if not task.done() and _has_spoken(input.feed)]:
        await until_done(heard, 0.05)
    for input in inputs:
        run.starvation.stop_expecting(input.feed.channel)
    described = [input for input, task in tasks.items() if task.done()]
    await gather(run, [input.find_every_field() for input in described if _lacks_a_named_field(input, described)])
    if any(input.as_read and input.surveyor.types_for_later(input.as_read) for input in described):
        await gather(run, [input.type_every_field() for input in described if input.feed.id and input.provisional])
    # JSON goes to JSON as it is, but beside CSV its types help to decide what becomes of that.
    if any(input.as_read and input.surveyor.types_for_output(input.as_read) for input in described):
        await gather(
            run,
            [input.type_every_field() for input in described if input.as_read and input.as_read.open and input.feed.id],
        )
    return {input: task for input, task in tasks.items() if not task.done()}


async def describe_again(inputs: Sequence[Input], *, whole: bool) -> None:
    """So that a sample is all that has come when the step begins, as it would be after a restart."""
    for input in [input for input in inputs if input.known.has_outgrown_sample]:
        await input.describe(whole=whole)


async def gather(run: Run, works: Sequence[Coroutine[Any, Any, None]]) -> None:
    """Run these at once, as the writer of one pipe may be waiting for room in another."""
    for task in [run.spawn(work) for work in works]:
        await task


def _lacks_a_named_field(input: Input, inputs: Sequence[Input]) -> bool:
    """Whether its key, or a field that an option names and no input has shown, may come after its sample."""

    def has(each: Input, name: str) -> bool:
        layouts = filter(None, [each.as_read, each.layout])
        return any(layout.find(name) or layout.find(name.partition(".")[0]) for layout in layouts)

    if not (input.layout and input.layout.open) or input.known.complete or input.may_bring_any_field:
        return False
    named = (*options.types, *options.rename) if (options := input.feed.options) else ()
    is_shown = all(any(has(each, name) for each in inputs) for name in named)
    return not (is_shown and all(has(input, name) for name in input.surveyor.uses.keys))


def _has_spoken(feed: Feed) -> bool:
    return feed.channel.silent_since is None or feed.layout is not None


def check_named_fields(inputs: Sequence[Input]) -> None:
    """A field named in an input option must be in at least one of the inputs that the option is for."""
    groups: dict[InputOptions, list[Input]] = {}
    for input in inputs:
        for options in (input.feed.options.layers or [input.feed.options]) if input.feed.options else ():
            groups.setdefault(options, []).append(input)
    for options, group in groups.items():
        as_read = [input.as_read for input in group if input.as_read]
        if not as_read or not (options.rename or options.types) or any(input.may_bring_any_field for input in group):
            continue
        before = union(as_read)
        for name in options.rename:
            before.require(name, "--rename")
        either = union([before, *(input.layout for input in group if input.layout)])
        for name in options.types:
            either.require(name, "--type")
