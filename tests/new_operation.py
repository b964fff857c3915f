"""All that an operation needs: its options, its step and its descriptor. This one passes on the first records."""

from streammerge.operations.inputs.alignment import align
from streammerge.operations.operation import LayoutOptions, Operation
from streammerge.operations.step import Step, bound_step
from streammerge.options import values
from streammerge.options.declare import option
from streammerge.structs import dataclass


@dataclass(frozen=True)
class HeadOptions(LayoutOptions):
    count: int = option(10, values.integer(0), "How many records to pass on.", fixed=True)


class Head(Step):
    passed = 0

    @classmethod
    def bind(cls, node, inputs):
        return bound_step(node.name, inputs, align(node.options, inputs), {}, inputs[0].order)

    async def operate(self):
        await self.hear()
        self.scope.keep("passed", self)
        self.begin()
        while batch := await self.stages[0].channel.next():
            batch = batch.slice(0, self.settings.count - self.passed)
            self.passed += len(batch)
            await self.channel.put(batch)

    def snapshot(self):
        return self.passed

    def restore(self, saved):
        self.passed = saved


HEAD = Operation("head", HeadOptions, f"{__name__}:Head", "INPUT", "Pass on the first records.", roles=("INPUT",))
