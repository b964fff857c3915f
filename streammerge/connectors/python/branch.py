"""A branch of a running split as the input of another run."""

from collections.abc import Callable

from streammerge.connectors.python.one_shot import claim
from streammerge.describing.input import Input, InputNode, ReadContext
from streammerge.plan.description import Description, Pace
from streammerge.records.batch import Batch
from streammerge.records.origin import Span
from streammerge.runtime.feed import Feed
from streammerge.structs import dataclass


@dataclass(frozen=True, eq=False, kw_only=True)
class BranchInput(InputNode):
    repeatable = False

    branch: Feed
    unread: Callable[[], Batch | None]  # takes back what the branch's own reader has not given out

    async def open(self, context: ReadContext) -> list[Input]:
        claim(context.env, self.branch, "a branch of a split")
        return [_Forwarded(context, self)]


class _Forwarded(Input):
    has_writer = True  # branches have one, so a merge of them must spill one while it waits for another

    def __init__(self, context: ReadContext, node: BranchInput) -> None:
        self._node, schema = node, node.branch.schema
        self._counts = context.env.inputs.add(schema.name, "record", context.options)
        format = next(filter(None, (source.format for source in schema.sources)), None)
        declared = Description(self._counts.id, max(schema.pace, Pace.PIPED), format=format, objects=schema.objects)
        super().__init__(declared, context.run.channel(schema.name, context.buffer, live=True))
        context.run.spawn(self._forward(), self.channel)

    @property
    def knows_its_types(self) -> bool:
        return self.layout is not None

    async def _forward(self) -> None:
        branch, counts = self._node.branch, self._counts
        while True:
            batch = self._node.unread() or await branch.channel.next()
            if branch.schema.layout and not self.layout:
                self.declare(branch.schema.layout)
            if not batch:
                return
            numbers = range(counts.read + 1, counts.read + 1 + len(batch))
            counts.add(len(batch))
            await self.channel.put(Batch(batch.rows, Span(counts.id, numbers)))
