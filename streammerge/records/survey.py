"""A tally for each field of an input, over its sample or over all of its records."""

from collections.abc import Collection, Sequence
from dataclasses import field

from streammerge.records.rows.json_members import Members
from streammerge.records.rows.json_rows import member
from streammerge.records.rows.nested import count_nested
from streammerge.records.rows.object_rows import ObjectRows
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.column import Column
from streammerge.records.schema.layout import check_field_count, loose, steps_of
from streammerge.records.schema.stored import is_string, kind_of
from streammerge.records.schema.tally import Tally
from streammerge.records.schema.types import Type, widen
from streammerge.structs import dataclass

_MOST_SIBLINGS = 1000  # of the members on a path, which are only there to be offered for a misspelt one


@dataclass
class Survey:
    input: str
    nulls: tuple[str, ...] | None = None
    only: Collection[str] | None = None  # loose names; of any other field, only the first values are counted
    paths: Sequence[str] = ()  # names such as user.id, which may reach into a field
    skips_others: bool = False  # it does not look for fields beyond `only`
    measures: bool = False  # it counts stored decimals too
    nests: bool = False  # and what objects and arrays hold
    tallies: dict[str, Tally] = field(default_factory=dict)  # by field, in the order in which they turned up
    members: dict[str, dict[str, Tally]] = field(default_factory=dict)  # by field, and by the path within it
    of_objects: dict[str, Type | None] = field(default_factory=dict)  # if it `nests`, the types of Python's values
    sampled: Collection[str] = ()  # the fields whose first values another survey has counted

    def blank(self) -> "Survey":
        """One of the same fields that has seen no record."""
        return Survey(self.input, self.nulls, self.only, self.paths, measures=self.measures, nests=self.nests)

    def part(self) -> "Survey":
        """A blank one for some more of its records, to be merged in afterwards."""
        sampled = frozenset(filter(self._has_shown, self.tallies)) if self.only is not None else ()
        return Survey(
            self.input, self.nulls, self.only, self.paths, self.skips_others, self.measures, self.nests, sampled=sampled
        )

    def add(self, rows: Rows) -> None:
        names = [name for name in rows.fields() if self.covers(name) or not self.skips_others]
        self.add_names(names)
        wanted = [name for name in names if self.covers(name) or not (self._has_shown(name) or name in self.sampled)]
        for name, column in rows.columns_of(wanted):
            if column.form == "stored":
                self.tallies[name].stored += len(column) - column.encoded(column.arrow).null_count
            if (
                column.form != "stored"
                or is_string(arrow := column.arrow)
                or (self.measures and kind_of(arrow) == "decimal")
            ):
                column.count(self.tallies[name], self.nulls)
            if self.nests and column.form == "json":
                count_nested(self.tallies[name], column.raw())
        for name in names if self.nests and isinstance(rows, ObjectRows) else ():
            self.of_objects[name] = widen(self.of_objects.get(name), rows.detect(name))
        fields = {loose(name): name for name in rows.fields()} if self.paths else {}
        for path in self.paths:
            steps = steps_of(path)
            starts = (count for count in range(len(steps), 0, -1) if loose(".".join(steps[:count])) in fields)
            if 0 < (start := next(starts, 0)) < len(steps):
                name = fields[loose(".".join(steps[:start]))]
                self._add_path(rows.column(name), steps[start:], self.members.setdefault(name, {}))

    def _add_path(self, column: Column, steps: Sequence[str], tallies: dict[str, Tally]) -> None:
        for depth, step in enumerate(steps):
            members = Members(column.json_cells())
            for name in members.names:
                if step in (name, "*") or len(tallies) < _MOST_SIBLINGS:
                    tallies.setdefault(".".join([*steps[:depth], name]), Tally())
            if step == "*":
                for name in members.names:
                    self._count(Column(members.column(name), "json"), tallies, [*steps[:depth], name])
                return
            column = member(column.json_cells(), step)
            if step.startswith("[") and not column.raw().is_null().all():
                tallies.setdefault(".".join(steps[: depth + 1]), Tally())
        self._count(column, tallies, steps)

    def _count(self, column: Column, tallies: dict[str, Tally], steps: Sequence[str]) -> None:
        if tally := tallies.get(".".join(steps)):
            column.count(tally, self.nulls)
            if self.nests:
                count_nested(tally, column.raw())

    def _has_shown(self, name: str) -> bool:
        return bool(self.tallies[name].forms or self.tallies[name].stored)

    def add_names(self, names: Sequence[str]) -> None:
        check_field_count(len(self.tallies.keys() | names), self.input)
        self.tallies |= {name: Tally() for name in names if name not in self.tallies}

    def covers(self, name: str) -> bool:
        return self.only is None or loose(name) in self.only

    def merge(self, other: "Survey") -> None:
        members = ((self.members.setdefault(name, {}), tallies) for name, tallies in other.members.items())
        for own, more in ((self.tallies, other.tallies), *members):
            for name, tally in more.items():
                own.setdefault(name, Tally()).merge(tally)
        check_field_count(len(self.tallies), self.input)
