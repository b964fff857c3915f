"""Making the nodes of an operation: the step itself, and what goes before and after it."""

from collections.abc import Sequence
from itertools import count
from pkgutil import resolve_name
from typing import Any

from streammerge.operations.columns.node import selected
from streammerge.operations.merge import MERGE
from streammerge.operations.merge.options import MergeOptions
from streammerge.operations.operation import Operation, OperationOptions
from streammerge.operations.step import StepNode
from streammerge.options.selection import Selection
from streammerge.plan.binding import BoundNode
from streammerge.plan.nodes import Bound, Port
from streammerge.plan.schema import Schema
from streammerge.plan.siblings import with_shared_notations
from streammerge.runtime.feed import Feed
from streammerge.runtime.nodes import NodeContext, Running, Unchanged, WorkNode
from streammerge.structs import dataclass


def operation_on(
    operation: Operation,
    options: OperationOptions,
    inputs: Sequence[Port],
    *,
    name: str = "",
    outputs: int = 1,
    again: Port | None = None,
    **common: Any,
) -> list[Port]:
    """The port of each output. `again` is its second input as a plan of its own, and `common` are fields of `Node`."""
    name = name or operation.name

    def as_one(index: int, port: Port) -> Port:
        own: dict[str, Any] = common | {"resumes": common.get("resumes", True) and not options.rereads(index)}
        return Port(AsOne(inputs=(port,), place=("groups", name, str(index)), **own))

    ports = tuple(map(as_one, count(), inputs)) if operation.roles else tuple(inputs)
    if operation.ahead:
        ahead = resolve_name(operation.ahead)(inputs=ports, outputs=len(ports), place=("ahead", name), **common)
        ports = tuple(Port(ahead, index) for index in range(len(ports)))
    step = StepNode(
        inputs=ports,
        outputs=outputs,
        place=("steps", name),
        operation=operation,
        options=options,
        name=name,
        again=again and as_one(1, again),
        **common,
    )
    selection = options if options.selects_afterwards else Selection(drop=options.drop)
    places = [("steps", name, str(index)) if outputs > 1 else ("steps", name) for index in range(outputs)]
    return [selected(Port(step, index), selection, place, **common) for index, place in enumerate(places)]


@dataclass(frozen=True, eq=False, kw_only=True)
class AsOne(WorkNode):
    """Merges the members of one input, such as the files of a glob, for a step that takes it as a whole."""

    def _merge(self, inputs: Sequence[Schema]) -> StepNode:
        options = MergeOptions(strategy="greedy" if any(input.endless for input in inputs) else "left-to-right")
        name = inputs[0].name if inputs[0].is_pattern else f"{inputs[0].name} and others"
        return StepNode(place=self.place, operation=MERGE, options=options, name=name)

    def bind(self, inputs: Sequence[Schema]) -> Bound:
        if _is_one(inputs):
            return Bound(inputs)
        are_alike = len({input.options for input in inputs}) == 1
        return self._merge(inputs).bind(with_shared_notations(inputs) if are_alike else inputs)

    def start(self, context: NodeContext, node: BoundNode, feeds: Sequence[Feed]) -> Running:
        return Unchanged(feeds) if _is_one(node.inputs) else self._merge(node.inputs).start(context, node, feeds)


def _is_one(inputs: Sequence[Schema]) -> bool:
    return len(inputs) == 1 and not inputs[0].is_pattern
