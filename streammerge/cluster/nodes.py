"""The nodes of a plan that runs on a cluster. They are bound as in a local run, but take no record here."""

from collections.abc import Iterable, Sequence
from dataclasses import fields
from typing import Self

from streammerge.cluster.coordinator import Coordinator
from streammerge.cluster.pieces import file_of
from streammerge.connectors.connector import DeclaredInput
from streammerge.connectors.files.opening import find_files
from streammerge.connectors.files.source import FileSource
from streammerge.describing.input import Input, ReadContext
from streammerge.errors import UsageError, shown
from streammerge.messages import say
from streammerge.operations.building import AsOne
from streammerge.operations.step import StepNode
from streammerge.plan.binding import BoundNode
from streammerge.plan.description import Pace
from streammerge.plan.nodes import Node
from streammerge.records.batch import Batch
from streammerge.records.survey import Survey
from streammerge.runtime.feed import Feed
from streammerge.runtime.nodes import NodeContext, Running, Unchanged
from streammerge.structs import dataclass


def on_workers(node: Node, coordinator: Coordinator) -> Node:
    own = {each.name: getattr(node, each.name) for each in fields(node)}
    if isinstance(node, DeclaredInput):
        return _RemoteInput(**own, coordinator=coordinator)
    if isinstance(node, StepNode):
        return _RemoteStep(**own)
    return _RemoteAsOne(**own) if isinstance(node, AsOne) else node


@dataclass(frozen=True, eq=False, kw_only=True)
class _RemoteInput(DeclaredInput):
    coordinator: Coordinator

    async def open(self, context: ReadContext) -> list[Input]:
        inputs: list[Input] = []
        for file in await find_files(self.spec, context.env):
            source = _RemoteFile(context, file, self.spec.options_of(file.name), Pace.STORED)
            if source.channel.live or file.is_stream:
                raise UsageError(
                    say("{--cluster} reads files, and {} is a stream.", shown(file.name)), "Save it to a file first."
                )
            inputs.append(source.read_by(self.coordinator).start())
        return inputs


class _RemoteFile(FileSource):
    """Only its sample is read here."""

    def read_by(self, coordinator: Coordinator) -> Self:
        self.deferred, self.coordinator = True, coordinator
        return self

    async def scan(self, survey: Survey) -> None:
        await self.coordinator.scan(file_of(self), survey)


@dataclass(frozen=True, eq=False, kw_only=True)
class _RemoteAsOne(AsOne):
    def start(self, context: NodeContext, node: BoundNode, feeds: Sequence[Feed]) -> Running:
        return Unchanged([Feed(node.outputs[0], context.run.channel(node.outputs[0].name), feeds)])


@dataclass(frozen=True, eq=False, kw_only=True)
class _RemoteStep(StepNode):
    def start(self, context: NodeContext, node: BoundNode, feeds: Sequence[Feed]) -> Running:
        return Unchanged([_Relayed(node.outputs[0], context.run.channel(self.name), feeds)])


class _Relayed(Feed):
    def unconsumed(self) -> Iterable[Batch]:
        raise UsageError("a run on a cluster cannot give back the records that it has read.", "Run it without one.")
