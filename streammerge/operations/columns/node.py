"""The selection as a node: `--where` and `--column` on an input, on a step's result or on an output."""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import Any

from streammerge.operations.columns.specs import Function, specs_of, uses_through
from streammerge.options.selection import Selection
from streammerge.plan.binding import BoundNode
from streammerge.plan.nodes import Bound, Port
from streammerge.plan.schema import Schema
from streammerge.plan.uses import Uses
from streammerge.runtime.feed import Feed
from streammerge.runtime.nodes import NodeContext, Running, Unchanged, WorkNode
from streammerge.runtime.state import PartName
from streammerge.structs import dataclass


def selected(port: Port, selection: Selection, place: PartName, **common: Any) -> Port:
    """`common` are fields of `Node`."""
    if not selection.selects:
        return port
    return Port(SelectNode(inputs=(port,), place=("selections", *place), selections=(selection,), **common))


@dataclass(frozen=True, eq=False, kw_only=True)
class SelectNode(WorkNode):
    """Each member goes through it by itself, and keeps its name and key."""

    per_member = True

    selections: Sequence[Selection]  # if there are several, each member has one of them as its options

    @property
    def repeatable(self) -> bool:  # type: ignore[override]
        return not any(isinstance(spec, Function) for each in self.selections for spec in specs_of(each) or ())

    def bind(self, inputs: Sequence[Schema]) -> Bound:
        from streammerge.operations.columns.selecting import bind_selection  # which loads numpy

        (input,) = inputs
        selection = input.options if len(self.selections) > 1 and input.options else self.selections[0]
        return bind_selection(selection, input) if selection.selects else Bound(inputs)

    def uses(self, index: int, inputs: Sequence[Schema], wanted: Uses) -> Uses:
        return reduce(
            or_,
            (uses_through(each.where, specs_of(each), wanted | Uses(frozenset(each.drop))) for each in self.selections),
        )

    def reads_whole(self, wanted: Uses) -> bool:
        return wanted.whole or any(each.columns is not None for each in self.selections)

    def start(self, context: NodeContext, node: BoundNode, feeds: Sequence[Feed]) -> Running:
        from streammerge.operations.columns.selecting import BoundSelection, Select

        if not isinstance(node.bound, BoundSelection):
            return Unchanged(feeds)
        return Select(
            context, node, feeds[0], context.state.under(*self.place, *feeds[0].key), self.place[1:2] == ("inputs",)
        )
