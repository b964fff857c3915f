"""Binding and running a selection."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from streammerge.errors import UsageError
from streammerge.expressions.sources import Sources
from streammerge.messages import say
from streammerge.operations.columns.assembly import ABSENT, Assembler, Part
from streammerge.operations.columns.chosen import PassedOn, assembler_of, chosen_columns, in_one_zone, of_zones
from streammerge.operations.columns.dropping import Dropping, bind_drop
from streammerge.operations.columns.specs import Function, specs_of
from streammerge.options.selection import Selection
from streammerge.plan.binding import BoundNode
from streammerge.plan.description import Pace
from streammerge.plan.names import unseen_names
from streammerge.plan.nodes import Bound
from streammerge.plan.schema import Schema
from streammerge.records.batch import Batch
from streammerge.records.origin import BadRecord
from streammerge.runtime.counts import Written
from streammerge.runtime.feed import Feed, hear_from
from streammerge.runtime.nodes import NodeContext, Running
from streammerge.runtime.state import Scope
from streammerge.structs import dataclass


@dataclass(frozen=True)
class BoundSelection(Bound):
    assembler: Assembler
    only_filters: bool
    inline: bool  # it calls the user's code, or has Python objects
    dropping: Dropping | None


def bind_selection(selection: Selection, input: Schema) -> BoundSelection:
    if selection.columns == ():
        raise UsageError("the list of columns is empty.", say("Name a column, or leave {--column} out."))
    specs, own = specs_of(selection), input.layout
    sources = Sources({"a": in_one_zone(input)})
    parts: list[Part] = [PassedOn("a", None)]
    layout = own
    if specs is not None:
        layout, parts = chosen_columns(specs, {"a": input}, sources)
        layout = replace(layout, label=own.label) if own and own.label in layout.by_name else layout
    assembler = assembler_of(parts, {"a": input}, selection.where, sources)
    dropping = None
    if selection.drop and layout:
        is_generated = input.objects and input.pace > Pace.STORED
        layout, dropping = bind_drop(
            selection.drop, layout, may_bring_any_field=input.may_bring_any_field or is_generated
        )
    output = replace(input, layout=layout, shape=None)
    if specs is not None:
        output = replace(output, objects=False)
    if not all(layout and name in layout.by_name and layout.by_name[name].role == "key" for name in input.identity):
        output = replace(output, identity=())
    inline = input.objects or any(isinstance(each, Function) for each in specs or ())
    unseen = unseen_names([*sources.used, *(selection.drop if selection.columns is None else ())], [input])
    warnings = of_zones(input, selection)
    return BoundSelection([output], assembler, specs is None, inline, dropping, warnings=warnings, unseen=unseen)


class Select(Feed, Running):
    def __init__(self, context: NodeContext, node: BoundNode, feed: Feed, scope: Scope, is_of_an_input: bool) -> None:
        self._is_of_an_input = is_of_an_input
        self._context, self._scope, self._bound = context, scope, cast(BoundSelection, node.bound)
        channel = context.run.channel(feed.name, feed.channel.buffer, live=feed.channel.live, keyed=False)
        super().__init__(node.outputs[0], scope.keep("output", channel), [feed])
        self.outputs, self._written = [self], scope.keep("written", Written([channel]))
        context.run.starvation.inputs.add(feed.channel)
        context.run.spawn(self._select(feed), channel)

    def rebind(self, node: BoundNode) -> None:
        self._bound = cast(BoundSelection, node.bound)

    async def _select(self, feed: Feed) -> None:
        """Pass on the records that meet the conditions, with their columns.

        Emits   when the input has records.
        Holds   nothing.
        """
        run, input = self._context.run, feed.channel
        await hear_from(run, [feed])
        feed.begin_reading()
        while batch := await input.peek():
            bound = self._bound
            batch = feed.in_layout(batch.slice(0, self.channel.buffer) if bound.inline else batch)
            works = [partial(_applied, bound, each) for each in ([batch] if bound.inline else run.shares_of(batch))]
            size = 0 if bound.inline else batch.nbytes
            results = await run.compute_each(works) if len(works) > 1 else [await run.compute(works[0], size)]
            input.drop(len(batch))
            if 2 * batch.nbytes > run.budget.block:  # it has a backlog, so it is not idle though none of that is kept
                self.channel.stir()
            bad = [record for _, own in results for record in own]
            self._count(feed, len(batch) - len(bad) - sum(len(records) for records, _ in results), len(bad))
            await self._context.rejects.emit(self.channel, [records for records, _ in results], bad)

    def _count(self, feed: Feed, filtered: int, rejected: int) -> None:
        self._context.counts.flow["filtered"] += filtered
        if self._is_of_an_input and feed.schema.input:
            self._context.env.inputs.of(feed.schema.input.id).leave_out(filtered, rejected)

    @property
    def written(self) -> int:
        return self._written.total

    @property
    def has_taken_records(self) -> bool:
        return bool(self.inputs[0].channel.taken)

    def unconsumed(self) -> Iterable[Batch]:
        raise UsageError("a stream with where or select cannot give back what it has read.", "Only a merge can.")

    def retire(self) -> None:
        self._scope.forget()
        self.inputs[0].retire()


def _applied(bound: BoundSelection, batch: Batch) -> tuple[Batch, list[BadRecord]]:
    batch = batch.with_rows(batch.rows.defragmented())
    batch = batch if bound.only_filters else Batch(batch.rows, batch.origin)
    records, bad = bound.assembler(batch, np.arange(len(batch)), None, np.full(len(batch), ABSENT))
    return records.with_rows(bound.dropping(records.rows)) if bound.dropping and records else records, bad
