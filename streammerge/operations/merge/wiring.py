"""The wiring of a merge."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from streammerge.errors import UsageError
from streammerge.formats.format import LOG_SLACK
from streammerge.messages import say
from streammerge.operations.inputs.alignment import align
from streammerge.operations.inputs.binding_keys import (
    BoundKey,
    Purpose,
    bind_key,
    bind_newest,
    bind_second_key,
    require_time,
)
from streammerge.operations.inputs.input import StepInput
from streammerge.operations.members import StepOfMembers
from streammerge.operations.merge.duplicates import distinct_for
from streammerge.operations.merge.greedy import merge_greedy
from streammerge.operations.merge.late import lateness_of
from streammerge.operations.merge.left_to_right import merge_left_to_right
from streammerge.operations.merge.logs import Logs
from streammerge.operations.merge.numbers import Count
from streammerge.operations.merge.options import MergeOptions
from streammerge.operations.merge.round_robin import Turn, merge_round_robin
from streammerge.operations.merge.sequence import Sequencer
from streammerge.operations.merge.sorted import OrderFilter, merge_sorted
from streammerge.operations.operation import key_names
from streammerge.operations.sort.sorter import Sorter, sort
from streammerge.operations.step import BoundStep, StepNode, bound_step
from streammerge.plan.schema import Order, Schema
from streammerge.records.batch import Batch
from streammerge.records.schema.scalars import SECOND
from streammerge.runtime.channel import Channel
from streammerge.runtime.feed import BRIEFLY
from streammerge.runtime.nodes import Gap
from streammerge.runtime.starvation import CHECK_THE_SENDER

if TYPE_CHECKING:
    from streammerge.operations.merge.sequence_per import SequencerPer
    from streammerge.operations.merge.window import Window
    from streammerge.records.keys.column_keyer import ColumnKeyer

_PURPOSES: dict[str, Purpose] = {"sorted": "order", "sequence": "count"}
_NEED_NOT_WAIT = say("Check what writes to it, or let the merge go on without a quiet input with {--idle-timeout}.")


class Merge(StepOfMembers[MergeOptions, BoundStep]):
    @classmethod
    def bind(cls, node: StepNode, inputs: Sequence[Schema]) -> BoundStep:
        options = cast(MergeOptions, node.options)
        dropped = key_names(options.key)[0] if options.drop_key else None
        aligned, keys = align(options, inputs, label=options.label, dropped=dropped), dict[str, BoundKey]()
        if purpose := _PURPOSES.get(options.chosen):
            keys["key"] = bind_key(purpose, [options.key] * len(inputs), inputs, layout=aligned.layout)
        if options.newest:
            keys["newest"] = bind_newest(options.newest, inputs, aligned.layout)
        if options.per:
            keys["per"] = bind_second_key("match", options.per, say("{--per}"), inputs, aligned.layout)
        if options.lateness and not any(input.from_senders for input in inputs):
            require_time(keys["key"])
        ordered = options.chosen == "sorted" and not options.forgives_disorder
        is_by_time = purpose == "order" and (type := keys["key"].first_type) and type.kind == "datetime"
        fittings = [
            replace(
                each,
                ordered=ordered,
                repair=say("To repair slight disorder, add {--window:N}."),
                slack=LOG_SLACK * SECOND if input.is_log and is_by_time else None,
                returnable=True,
            )
            for each, input in zip(aligned.fittings, inputs, strict=True)
        ]
        return bound_step(node.name, inputs, replace(aligned, fittings=fittings), keys, _order(options, inputs))

    def start(self) -> None:
        self._windows: dict[StepInput, Window] = {}
        self._checks: OrderFilter | None = None
        self._sequencer: Sequencer | SequencerPer | None = None
        super().start()

    async def operate(self) -> None:
        options = self.settings
        needs_all = options.needs_every_field or options.defaults
        await self.hear(None if needs_all else min(options.idle_timeout or BRIEFLY, BRIEFLY))
        self._merge = self._operator()
        for input in self.stages:
            self.connect(input)
        self.begin()
        if self._checks and self._checks.overdue:
            self.channel.push(self._checks.overdue)
        await self.consume_to_the_end()

    async def consume(self) -> None:
        await self._merge()

    async def finish(self) -> None:
        if isinstance(self._sequencer, Sequencer):
            return self._sequencer.check_total()
        self.check_at_end()
        return await self._sequencer.end() if self._sequencer else None

    def _operator(self) -> Callable[[], Awaitable[None]]:
        """Restore the strategy's state, and give the coroutine function that merges the inputs there are."""
        options, context, inputs, output = self.settings, self.context, self.channels, self.channel
        if options.chosen == "greedy":
            return partial(merge_greedy, inputs, output)
        if options.chosen == "left-to-right":
            return partial(merge_left_to_right, inputs, output)
        if options.chosen == "round-robin":
            return partial(merge_round_robin, inputs, output, self.scope.keep("turn", Turn(self.names)))
        keyer = self.keys["key"].shared_keyer()
        if options.chosen == "sequence":
            self._sequencer = self._sequencer_per(keyer.name) if options.per else self._sequencer_of_all(keyer.name)
            return self._sequencer.merge
        newest = self.keys["newest"].shared_keyer() if options.newest else None
        checks = OrderFilter(
            keyer,
            context.rejects,
            distinct_for(options.duplicates, keyer, context.counts, newest),
            lateness_of(options, context.counts) if options.may_be_late or self.follows_a_glob else None,
            Logs(self.stages),
            ends=not self.follows_a_glob,
            rekeys=self.keys["key"].changed or any(input.rekeys for input in self.stages),
        )
        self._checks = self.scope.keep("sorted", checks)
        if self._is_crowded:
            self.run.budget.add_sorters(1)
            return partial(sort, inputs, output, Sorter(self.run, self.run.budget.sort_memory), checks)
        return partial(merge_sorted, inputs, output, self.run, checks, options.idle_timeout)

    def _sequencer_of_all(self, name: str) -> Sequencer:
        context, count = self.context, self.scope.keep("count", Count(self.settings.start))
        windows, patient, most = self._windows.values(), self.schema.from_senders, context.options.max_jump
        return Sequencer(self.channels, self.channel, context, self.settings, count, name, windows, patient, most)

    def _sequencer_per(self, name: str) -> "SequencerPer":
        from streammerge.operations.merge.next_numbers import NextNumbers
        from streammerge.operations.merge.sequence_per import SequencerPer

        scope, per, most, firsts = self.scope, self.keys["per"].shared_keyer(), self.context.options.max_jump, None
        counts = scope.keep("counts", NextNumbers(self.run, are_objects=not self.keys["per"].comparisons))
        if scope:
            from streammerge.operations.merge.first_values import FirstValues

            firsts = scope.keep("values", FirstValues(self.run, cast("ColumnKeyer", per), self.stages, self.names))
        sequencer = SequencerPer(
            self.channels, self.channel, self.context, self.settings, name, per, counts, most, firsts
        )
        return scope.keep("waiting", sequencer)

    @property
    def _is_crowded(self) -> bool:
        """A sorted merge of too many files to read side by side is a sort, which gives the same. It keeps no state."""
        streams = self.scope or self.channel.live or self.settings.may_be_late
        return self.settings.chosen == "sorted" and not streams and any(feed.deferred for feed in self.inputs)

    def channel_of(self, input: StepInput) -> Channel:
        options, channel = self.settings, input.channel
        if options.chosen == "left-to-right":
            input.drain()
        if options.forgives_disorder:
            from streammerge.operations.merge.window import Window  # which loads numpy

            lateness = round(options.lateness * SECOND) if options.lateness else None
            nulls_last = isinstance(options.key, tuple) and not options.key[0].nulls_first
            keyer = self.keys["key"].shared_keyer()
            window = Window(
                input, keyer, options.window or 0, lateness, has_senders=self.schema.from_senders, nulls_last=nulls_last
            )
            self._windows[input] = input.scope.keep("window", window)
            self.run.spawn(window.reorder(options.idle_timeout), channel := window.output)
        if options.chosen != "greedy" and not options.per:
            self.run.starvation.watch(channel, _NEED_NOT_WAIT if options.chosen == "sorted" else CHECK_THE_SENDER)
        return channel

    def forget(self, stage: StepInput) -> None:
        self._windows.pop(stage, None)
        super().forget(stage)

    def holdings(self) -> dict[str, Any]:
        held = sum(map(len, self._windows.values()))
        of_sequence = {} if isinstance(self._sequencer, Sequencer | None) else self._sequencer.holdings()
        if self._checks and (distinct := self._checks.distinct) and distinct.policy == "last":
            return {"held": held + len(distinct.held or ())}
        return {"held": held} if self.settings.forgives_disorder else of_sequence

    def gap(self) -> Gap | None:
        return self._sequencer.gap if self._sequencer else None

    def unconsumed(self) -> Iterable[Batch]:
        if self._is_crowded or self.settings.per:
            raise UsageError("this merge cannot give back the records that it has read.", "Read it to its end.")
        yield from self.channel.remaining()
        distinct = self._checks and self._checks.distinct
        if distinct and distinct.policy == "last" and distinct.held:
            yield distinct.held
        for input in self.stages:
            yield from self._windows[input].remaining() if input in self._windows else ()
            yield from input.unconsumed()
        for feed in () if self.has_begun.is_set() else self.inputs:
            yield from (batch if feed.schema.objects else feed.in_layout(batch) for batch in feed.unconsumed())

    def expect(self, starting: Channel) -> None:
        """It does not end before this channel does, which is when another input has been admitted."""
        if self.settings.chosen != "greedy":
            super().expect(starting)
        self.include(starting, ())
        if self.channel.ended:
            self.channel.reopen()
            self.run.spawn_beside(self.consume_to_the_end(), self.channel)


def _order(options: MergeOptions, inputs: Sequence[Schema]) -> Order:
    if options.chosen == "sorted" and options.lateness:
        return "by key"
    return "by pair" if any(input.order == "by pair" for input in inputs) else "by key" if options.key else "any"
