"""The result of a step that needs all its input, such as a sort, in a job that goes on from checkpoints.

Such a step cannot be saved half way. So none of its records goes on until it has given the last, and they are all in
the state from then on. After a crash before that, it starts again.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from streammerge.describing.input import Input, InputNode, ReadContext
from streammerge.formats.options import InputOptions
from streammerge.plan.binding import BoundNode
from streammerge.plan.description import Description, Pace
from streammerge.plan.nodes import Bound, Port
from streammerge.plan.schema import Schema
from streammerge.records.origin import InputId
from streammerge.records.schema.layout import Layout
from streammerge.runtime.channel import Channel
from streammerge.runtime.feed import Feed, hear_from
from streammerge.runtime.nodes import NodeContext, Running, Unchanged, WorkNode
from streammerge.runtime.run import Run
from streammerge.runtime.state import Scope
from streammerge.structs import dataclass


def kept(port: Port, name: str, state: Scope, options: InputOptions | None = None) -> Port:
    """The records of a port, or those that the state has of it. An input that has no cursor gives its `options`."""
    if state.under("results", name).saved("result"):
        return Port(_SavedResult(name=name, options=options, place=("results", name)))
    return Port(_Keep(inputs=(port,), name=name, place=("results", name)))


class _Result:
    """All the records, which go to `output` once they are complete."""

    def __init__(self, run: Run, output: Channel) -> None:
        self.layout: Layout | None = None
        self.format: str | None = None
        self.held, self._output = run.channel(output.name), output
        run.let_spill(self.held, lambda: True)

    async def pass_on(self) -> None:
        self.held.end()
        while batch := await self.held.next():
            await self._output.put(batch)

    def snapshot(self) -> dict[str, Any] | None:
        records = [*self._output.snapshot(), *self.held.snapshot()]
        return {"layout": self.layout, "format": self.format, "records": records} if self.held.ended else None

    def restore(self, saved: Mapping[str, Any] | None) -> None:
        if saved:
            self.layout, self.format = saved["layout"], saved["format"]
            self.held.restore(saved["records"])
            self.held.end()


@dataclass(frozen=True, eq=False, kw_only=True)
class _Keep(WorkNode):
    name: str

    def bind(self, inputs: Sequence[Schema]) -> Bound:
        sources = tuple(replace(source, pace=Pace.STORED) for source in inputs[0].sources)
        return Bound([replace(inputs[0], name=self.name, key=("steps", self.name), sources=sources)])

    def streams(self, index: int) -> bool:
        return False

    def start(self, context: NodeContext, node: BoundNode, feeds: Sequence[Feed]) -> Running:
        async def keep() -> None:
            await hear_from(run, feeds)
            while batch := await feeds[0].channel.next():
                await result.held.put(batch)
            schema = feeds[0].schema
            result.layout = schema.input.layout if schema.input and schema.shape else schema.layout
            result.format = next(filter(None, (source.format for source in schema.sources)), None)
            await result.pass_on()

        run = context.run
        output = Feed(node.outputs[0], run.channel(self.name), feeds)
        result = context.state.under(*self.place).keep("result", _Result(run, output.channel))
        run.spawn(keep(), output.channel)
        return Unchanged([output])


@dataclass(frozen=True, eq=False, kw_only=True)
class _SavedResult(InputNode):
    name: str
    options: InputOptions | None

    async def open(self, context: ReadContext) -> list[Input]:
        channel, id = context.run.channel(self.name), InputId(-1, self.name, key=("steps", self.name))
        result = context.state.under(*self.place).keep("result", _Result(context.run, channel))
        context.run.spawn(result.pass_on(), channel)
        described = Description(
            id, Pace.STORED, self.options, result.format, silent=False, layout=result.layout, sampled=1, complete=True
        )
        return [_Saved(described, channel)]


class _Saved(Input):
    is_examined = False
