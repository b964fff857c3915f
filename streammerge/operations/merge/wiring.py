"""The wiring of a merge, whose inputs may come and go while it runs."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from streammerge.errors import UsageError
from streammerge.operations.inputs.alignment import Alignment
from streammerge.operations.inputs.input import Input
from streammerge.operations.inputs.keying import Purpose
from streammerge.operations.merge.duplicates import distinct_for
from streammerge.operations.merge.greedy import merge_greedy
from streammerge.operations.merge.late import Lateness
from streammerge.operations.merge.left_to_right import merge_left_to_right
from streammerge.operations.merge.logs import Logs
from streammerge.operations.merge.options import MergeOptions
from streammerge.operations.merge.round_robin import Turn, merge_round_robin
from streammerge.operations.merge.sequence import Count, Sequencer
from streammerge.operations.merge.sorted import OrderFilter, merge_sorted
from streammerge.operations.merge.window import Window, reorder
from streammerge.operations.sort.sorter import Sorter, sort
from streammerge.operations.step import Step
from streammerge.records.batch import Batch
from streammerge.records.keys.keyer import not_a_time
from streammerge.records.schema.layout import Layout
from streammerge.records.schema.types import DATES, NUMBERS
from streammerge.runtime.channel import Channel
from streammerge.runtime.feed import Arrivals, Feed, Plan, Traits
from streammerge.runtime.starvation import CHECK_THE_SENDER
from streammerge.runtime.state import PartName

if TYPE_CHECKING:
    from streammerge.operations.merge.sequence_per import SequencerPer
    from streammerge.records.keys.column_keyer import ColumnKeyer
    from streammerge.records.survey import Survey

_PURPOSES: dict[str, Purpose] = {"sorted": "order", "sequence": "count"}
_NEED_NOT_WAIT = "Check what writes to it, or let the merge go on without a quiet input with --idle-timeout."


class Merge(Step[MergeOptions]):
    def start(self) -> list[Feed]:
        options, run = self.settings, self.run
        self.check_late_records()
        self._aligned = Alignment(
            self,
            _PURPOSES.get(options.chosen),
            options.key,
            checks_order=options.chosen == "sorted" and not options.forgives_disorder,
            forgives_logs=True,
            label=options.label,
            drop_key=options.drop_key,
            patience=min(options.idle_timeout or 1.0, 1.0),
            newest=options.newest,
            per=options.per,
        )
        self._arrivals = [feed for feed in self.inputs if isinstance(feed, Arrivals)]
        self._channels: list[Channel] = []  # what the operator reads
        self._keys: dict[Channel, PartName] = {}  # of their inputs
        self._windows: dict[Input, Window] = {}
        self._checks: OrderFilter | None = None
        self._per: SequencerPer | None = None
        self._prepared, self._grown = asyncio.Event(), asyncio.Event()
        self._resumed = bool(self.scope.saved("layout"))
        self.scope.keep("order", self)
        for input in self.stages:
            input.drains = options.chosen == "left-to-right"
        run.spawn_beside(self.operate(), self.channel)
        return [self]

    async def operate(self) -> None:
        for arrivals in self._arrivals:
            self.run.spawn_beside(self._follow(arrivals), self.channel)
        if self._arrivals and not (self.stages or self._resumed):  # the first file decides the layout
            await self._grown.wait()
        await self._aligned.prepare()
        self._merge = self._operator()
        for input in self.stages:
            self._connect(input)
        self._aligned.start()
        self.ready(self._aligned.layout)
        if self._checks and self._checks.overdue:
            self.channel.push(self._checks.overdue)
        self._prepared.set()
        await self._merge_to_the_end()

    async def _merge_to_the_end(self) -> None:
        while True:
            self._grown.clear()
            await self._merge()
            if not all(channel.done for channel in self._channels):
                continue
            if not self._arrivals:
                self._check_at_end()
                if self._per:
                    await self._per.end()
                return self.channel.end()
            await self._grown.wait()

    def _operator(self) -> Callable[[], Awaitable[None]]:
        """Restore the strategy's state, and give the coroutine function that merges the inputs there are."""
        options, inputs, output = self.settings, self._channels, self.channel
        self._check_at_end = self._aligned.check_at_end
        if options.chosen == "greedy":
            return partial(merge_greedy, inputs, output)
        if options.chosen == "left-to-right":
            return partial(merge_left_to_right, inputs, output)
        if options.chosen == "round-robin":
            return partial(merge_round_robin, inputs, output, self.scope.keep("turn", Turn(self._keys)))
        keyer = self._aligned.keyer()
        if options.per:
            self._per = self._sequencer_per(keyer.name)
            return self._per.merge
        if options.chosen == "sequence":
            count, most = self.scope.keep("count", Count(options.start)), self.requirements.options.max_jump
            windows, patient = self._windows.values(), self.traits.forgiving
            sequencer = Sequencer(inputs, output, self.run, options, count, keyer.name, windows, patient, most)
            self._check_at_end = sequencer.check_total
            return sequencer.merge
        for first in self._aligned.keys.comparisons[:1] if options.lateness and not self.traits.forgiving else ():
            if first.type and first.type.kind not in (*DATES, "time", *NUMBERS):
                raise not_a_time()
        checks = OrderFilter(
            keyer, distinct_for(options.duplicates, keyer, self.run.counters, self._aligned.newest_keyer)
        )
        checks.rekeys = self._aligned.keys.changed or any(input.rekeys for input in self.stages if input.described)
        checks.ends = not self._arrivals
        if options.may_be_late or self._arrivals:
            checks.lateness = Lateness(options.late, self.run.counters)
        checks.logs = Logs(self.stages)
        self._checks = self.scope.keep("sorted", checks)
        if self._is_crowded:
            self.run.budget.sorters += 1
            return partial(sort, inputs, output, Sorter(self.run, self.run.budget.sort_memory), checks)
        return partial(merge_sorted, inputs, output, self.run, checks, options.idle_timeout)

    def _sequencer_per(self, name: str) -> "SequencerPer":
        from streammerge.operations.merge.counts import Counts
        from streammerge.operations.merge.sequence_per import SequencerPer

        scope, per, most, firsts = self.scope, self._aligned.per_keyer(), self.requirements.options.max_jump, None
        counts = scope.keep("counts", Counts(bool(scope)))
        if scope:
            from streammerge.operations.merge.first_values import FirstValues

            firsts = scope.keep("values", FirstValues(self.run, cast("ColumnKeyer", per), self.stages, self._keys))
        sequencer = SequencerPer(self._channels, self.channel, self.run, self.settings, name, per, counts, most, firsts)
        return scope.keep("waiting", sequencer)

    @property
    def _is_crowded(self) -> bool:
        """A sorted merge of too many files to read side by side is a sort, which gives the same. It keeps no state."""
        streams = self.scope or self.channel.live or self._arrivals or self.settings.may_be_late
        return self.settings.chosen == "sorted" and not streams and any(feed.deferred for feed in self.inputs)

    def _connect(self, input: Input) -> None:
        options, channel = self.settings, input.channel
        input.intake.returnable = self.requirements.format.now() is None
        if options.forgives_disorder:
            channel = input.next_channel()
            channel.reorders = True
            lateness = round(options.lateness * 1e9) if options.lateness else None
            window = Window(channel, input, self._aligned.keyer, options.window or 0, lateness, self.traits.forgiving)
            self._windows[input] = input.scope.keep("window", window)
            self.run.spawn(reorder(window, self.run, options.idle_timeout), channel)
        if options.chosen != "greedy" and not options.per:
            self.run.starvation.watch(channel, _NEED_NOT_WAIT if options.chosen == "sorted" else CHECK_THE_SENDER)
        self._include(channel, input.feed.key)

    def _include(self, channel: Channel, key: PartName) -> None:
        for other in self._channels if self._prepared.is_set() else ():
            other.nudge()
        self._channels.append(channel)
        self._keys[channel] = key
        self._grown.set()

    def holdings(self) -> dict[str, Any]:
        return self._per.holdings() if self._per else {}

    def snapshot(self) -> list[list[str]]:
        """The order of the inputs, which settles ties and turns. Those that came later are last."""
        return [list(input.feed.key) for input in self.stages]

    def restore(self, saved: Sequence[Sequence[str]]) -> None:
        places = {tuple(key): place for place, key in enumerate(saved)}
        self.stages.sort(key=lambda input: places.get(input.feed.key, len(places)))

    @property
    def rereadable(self) -> bool:
        return not self.traits.endless and all(input.feed.rereadable for input in self.stages)

    async def scan(self, survey: "Survey") -> None:
        for input in self.stages:
            survey.merge(await input.scanned(survey, self.layout or Layout()))

    def unconsumed(self) -> Iterable[Batch]:
        if self._is_crowded or self._per:
            raise UsageError("this merge cannot give back the records that it has read.", "Read it to its end.")
        yield from self.channel.remaining()
        distinct = self._checks and self._checks.distinct
        if distinct and distinct.policy == "last" and distinct.held:
            yield distinct.held
        for input in self.stages:
            if window := self._windows.get(input):
                yield from window.output.remaining()
                yield from [window.held] if window.held else []
            yield from input.unconsumed()

    # Inputs that come later: by `add`, or as new files that match a followed glob

    def add(self, plan: Plan) -> None:
        async def admit() -> None:
            await self._prepared.wait()
            for feed in await plan.start(self.run, replace(self.requirements, buffer=self.settings.buffer)):
                self._admit(feed)

        if self.settings.chosen != "greedy":
            return super().add(plan)
        self._include(starting := self.run.channel("an added input"), ())  # the merge does not end before this does
        self.run.spawn(admit(), starting)
        if self.channel.ended:
            self.channel.reopen()
            self.run.spawn_beside(self._merge_to_the_end(), self.channel)
        return None

    def _admit(self, feed: Feed) -> None:
        self.inputs.append(feed)
        if isinstance(feed, Arrivals):
            self._arrivals.append(feed)
            self.run.spawn_beside(self._follow(feed), self.channel)
            return
        input = self.stage(feed, replace(self.requirements, buffer=self.settings.buffer), ("inputs", *feed.key))
        if self._prepared.is_set():
            self._aligned.add(input)
            self._connect(input)
        else:  # in time to have a say in the layout
            self.stages.append(input)
            self._grown.set()

    async def _follow(self, arrivals: Arrivals) -> None:
        while True:
            for feed in await arrivals.next():
                self._admit(feed)
            for input in [input for input in self.stages if input.feed.key[:1] == arrivals.key]:
                if (
                    self._prepared.is_set()
                    and (channel := self._windows[input].output if input in self._windows else input.channel).done
                ):
                    self._retire(input, channel)

    def _retire(self, input: Input, channel: Channel) -> None:
        self._channels.remove(channel)
        self.stages.remove(input)
        place = self.inputs.index(input.feed)
        if self.requirements.format.now() is None:  # a reader's `tagged` tells inputs by their places
            self.inputs[place] = Feed(input.feed.key, channel, Traits())
            self.inputs[place].id = input.feed.id
        else:
            del self.inputs[place]
        del self._keys[channel]
        self._windows.pop(input, None)
        input.scope.forget()
        input.feed.retire()
