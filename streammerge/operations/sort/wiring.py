"""The wiring of a sort."""

from collections.abc import Sequence
from typing import cast

from streammerge.operations.inputs.alignment import align
from streammerge.operations.inputs.binding_keys import bind_key, bind_newest
from streammerge.operations.merge.duplicates import distinct_for
from streammerge.operations.merge.sorted import OrderFilter
from streammerge.operations.sort.options import SortOptions
from streammerge.operations.sort.sorter import Sorter, sort
from streammerge.operations.step import BoundStep, Step, StepNode, bound_step
from streammerge.plan.schema import Schema


class Sort(Step[SortOptions, BoundStep]):
    @classmethod
    def bind(cls, node: StepNode, inputs: Sequence[Schema]) -> BoundStep:
        options = cast(SortOptions, node.options)
        aligned = align(options, inputs, label=options.label)
        keys = {"key": bind_key("order", [options.key] * len(inputs), inputs, layout=aligned.layout)}
        if options.newest:
            keys["newest"] = bind_newest(options.newest, inputs, aligned.layout)
        return bound_step(node.name, inputs, aligned, keys, "by key")

    async def operate(self) -> None:
        run, context = self.run, self.context
        run.budget.add_sorters(1)
        await self.hear()
        for input in self.stages:
            input.drain()
        self.begin()
        keyer = self.keys["key"].shared_keyer()
        newest = self.keys["newest"].shared_keyer() if self.settings.newest else None
        checks = OrderFilter(
            keyer, context.rejects, distinct_for(self.settings.duplicates, keyer, context.counts, newest)
        )
        await sort([input.channel for input in self.stages], self.channel, Sorter(run, run.budget.sort_memory), checks)
        self.check_at_end()
