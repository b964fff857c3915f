"""The diff of a table and a source, whose changes an output applies to that table."""

from collections.abc import Collection, Sequence

from streammerge.errors import UsageError, shown, suggest
from streammerge.messages import say
from streammerge.operations.diff.options import DiffOptions
from streammerge.operations.diff.wiring import Diff, refuse_failed_export
from streammerge.plan.schema import Schema
from streammerge.records.schema.layout import Layout, match
from streammerge.records.schema.types import TEXT


class Sync(Diff):
    @classmethod
    def check(cls, options: DiffOptions, inputs: Sequence[Schema]) -> None:
        """The table may be empty, or still to be made."""
        table, source = inputs
        refuse_failed_export(options, source, "deleted")
        if table.layout and table.layout.fields and source.layout:
            for name in source.layout.without(match(source.layout, table.layout).values()).names:
                raise UsageError(
                    f"{source.name} has the field {shown(name)}, and {table.name} has no such column.",
                    say("{} Add the column, or use {--rename} or {-c}.", suggest(name, table.layout.names, "columns")),
                )

    @classmethod
    def compared_as_spelt(cls, inputs: Sequence[Schema], layout: Layout) -> Collection[str]:
        """The table's columns of text, which get each value as it is spelt, but for a long number that fits none."""
        own, source = (input.layout or Layout() for input in inputs)
        numbers = [
            name for name, its in match(source, layout).items() if (source.by_name[its].type or TEXT).is_long_number
        ]
        layout = layout.without(numbers)
        types = {name: own.by_name[its].type for name, its in match(own, layout).items()}
        return [name for name, type in types.items() if type and type.is_of_a_table and type.kind == "text"]
