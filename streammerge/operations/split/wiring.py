"""The wiring of a split."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import cast

from streammerge.operations.inputs.alignment import align
from streammerge.operations.inputs.binding_keys import bind_key
from streammerge.operations.split.dealer import Dealer, by_key, in_turn
from streammerge.operations.split.options import SplitOptions
from streammerge.operations.step import BoundStep, Step, StepNode, bound_step
from streammerge.plan.schema import Schema
from streammerge.runtime.budget import Budget
from streammerge.runtime.channel import Channel
from streammerge.runtime.feed import Feed


class Split(Step[SplitOptions, BoundStep]):
    """It has an output for each part. Blocks that go to a pattern are one part, which the output cuts into files."""

    @classmethod
    def bind(cls, node: StepNode, inputs: Sequence[Schema]) -> BoundStep:
        options = cast(SplitOptions, node.options)
        aligned, keys = align(options, inputs), {}
        if options.strategy == "grouped":
            keys["key"] = bind_key("match", [options.key], inputs, layout=aligned.layout)
        bound = bound_step(node.name, inputs, aligned, keys, inputs[0].order)
        return replace(bound, outputs=[replace(bound.outputs[0], name=f"part {n}") for n in range(node.outputs)])

    def make_outputs(self, schemas: Sequence[Schema]) -> Sequence[Feed]:
        run, share = self.run, Budget(self.run.budget.memory, len(schemas))
        channels = [Channel(part.name, share, self.settings.buffer, live=True, keyed=False) for part in schemas]
        for channel in channels:
            self.scope.keep(channel.name, channel)
            if self.settings.spool:
                run.let_spill(channel)
                run.starvation.watch(channel, remedy=None)
        return [Feed(part, channel, self.inputs) for part, channel in zip(schemas, channels, strict=True)]

    async def operate(self) -> None:
        options, outputs = self.settings, [part.channel for part in self.outputs]
        await self.hear()
        number = (options.number, options.start) if options.number else None
        dealer = self.scope.keep("dealt", Dealer(self.stages[0].channel, outputs, self.run, number))
        self.begin()
        if options.size:
            await dealer.deal_blocks(options.size)
        elif options.strategy == "greedy":
            await dealer.deal_greedily()
        elif options.strategy == "grouped":
            await dealer.deal(partial(by_key, self.keys["key"].shared_keyer(), len(outputs)))
        else:
            await dealer.deal(partial(in_turn, len(outputs)))
        self.check_at_end()
