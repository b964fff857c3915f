"""The node in front of a sync's diff, which holds the source up against the table."""

from collections.abc import Sequence
from dataclasses import replace

from streammerge.errors import UsageError, shown, suggest
from streammerge.messages import say
from streammerge.plan.binding import BoundNode
from streammerge.plan.nodes import Bound
from streammerge.plan.schema import Schema
from streammerge.records.schema.layout import Field, match
from streammerge.runtime.feed import Feed
from streammerge.runtime.nodes import NodeContext, Running, Unchanged, WorkNode
from streammerge.structs import dataclass


@dataclass(frozen=True, eq=False, kw_only=True)
class FitsTable(WorkNode):
    """It passes on a table and a source, and tells in the table's schema what its columns would make of a value."""

    def bind(self, inputs: Sequence[Schema]) -> Bound:
        table, source = inputs
        if not (table.layout or table.silent):  # it is still to be made, so it is no export that has failed
            return Bound([replace(table, sources=()), source])
        if not (table.layout and table.layout.fields and source.layout):
            return Bound(inputs)
        names, given = match(source.layout, table.layout), source.layout
        for name in given.without(names.values()).names:
            raise UsageError(
                f"{source.name} has the field {shown(name)}, and {table.name} has no such column.",
                say("{} Add the column, or use {--rename} or {-c}.", suggest(name, table.layout.names, "columns")),
            )

        def marked(column: Field) -> Field:
            """A long number is text in a table only because it fits no other column."""
            own = given.by_name[names[column.name]].type if column.name in names else None
            is_text = bool(column.type and column.type.is_of_a_table and column.type.kind == "text")
            return replace(column, verbatim=is_text and not (own and own.is_long_number))

        return Bound([replace(table, layout=table.layout.mapped(marked)), source])

    def start(self, context: NodeContext, node: BoundNode, feeds: Sequence[Feed]) -> Running:
        return Unchanged([Feed(schema, feed.channel, [feed]) for schema, feed in zip(node.outputs, feeds, strict=True)])
