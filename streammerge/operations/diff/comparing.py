"""Which fields differ between paired old and new records."""

import sys
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import field
from decimal import Decimal
from typing import Any, Literal

import numpy as np
import orjson

from streammerge.errors import shown
from streammerge.kernel.binding import Ints, Mask
from streammerge.kernel.texts import Texts, joined
from streammerge.operations.diff.members import (
    Chosen,
    Path,
    unequal_by_name,
    unequal_members,
    unequal_objects,
    with_objects,
)
from streammerge.operations.diff.rule import Form, Rule, is_close
from streammerge.operations.sides.near_misses import Sides
from streammerge.records.rows.csv_rows import CsvRows
from streammerge.records.rows.object_rows import ObjectRows
from streammerge.records.rows.rows import Rows
from streammerge.records.rows.table_rows import TableRows
from streammerge.records.schema import stored
from streammerge.records.schema.column import Column
from streammerge.records.schema.folding import Folding
from streammerge.records.schema.layout import HoldsAlready
from streammerge.records.schema.shape import Shape, places_of
from streammerge.records.schema.types import TEXT, Type
from streammerge.structs import dataclass

_MOST_CELLS = 1 << 19
Changes = dict[Path, Ints]  # by field or member, the indices of the pairs that differ in it

_Suspect = tuple[str, Ints, Column, Column]  # a field, the pairs that may differ in it, and their values
_Suspects = Iterator[_Suspect]


@dataclass(frozen=True)
class Side:
    name: str
    form: Form | Literal["objects"]
    types: Mapping[str, Type | None]  # by the names that the fields are compared under
    renames: Shape | None = None  # if it spells the fields its own way
    holds_already: Mapping[str, HoldsAlready | None] = field(default_factory=dict)  # if it is a table that is synced


@dataclass(frozen=True)
class Comparer:
    names: Sequence[str]  # of the fields to compare
    sides: tuple[Side, Side]
    layout: Sequence[str]  # every field that is known
    whole: bool  # all fields but the key are compared
    late: Collection[str] | None  # fields that turn up late are compared, unless they are among these
    tolerances: Mapping[str, Decimal]
    folding: Folding
    chosen: Chosen
    _rules: dict[str, Rule] = field(default_factory=dict)

    @property
    def objects(self) -> bool:
        return self._both("objects")

    @property
    def most_pairs(self) -> int:
        """To compare at once. Sparse records in a wide layout take far more memory then than they did when read."""
        return sys.maxsize if self._both("json") or self._both("stored") else _MOST_CELLS // max(len(self.layout), 1)

    def rule(self, name: str) -> Rule:
        if name not in self._rules:
            types, forms = [side.types.get(name) for side in self.sides], [side.form for side in self.sides]
            sides = Sides(name, [side.name for side in self.sides], types, self.folding)
            self._rules[name] = Rule.of(sides, forms, self.tolerances.get(name), self.sides[0].holds_already.get(name))
        return self._rules[name]

    def aligned(self, old: Rows, new: Rows) -> tuple[Rows, Rows]:
        """The records under the names that the rules use."""
        return self.under_shared_names(old, 0), self.under_shared_names(new, 1)

    def under_shared_names(self, rows: Rows, side: int) -> Rows:
        return rows.shaped(renames) if (renames := self.sides[side].renames) and rows else rows

    def compares(self, name: str) -> bool:
        return name in self.names or (self.late is not None and name not in self.layout and name not in self.late)

    def __call__(
        self, old: Rows, new: Rows, said: Collection[str], *, by_any_type: bool
    ) -> tuple[Changes, dict[str, str]] | None:
        """The changes, and what to say of near misses in fields other than those that it has been `said` of.

        With `by_any_type`, it gives None if the answer depends on the type of a field.
        """
        if not len(old):
            return {}, {}
        if self.objects:
            return self._of_objects(old, new), {}
        changes, notes = Changes(), {}
        for name, pairs, a, b in self._suspects(old, new):
            rule = self.rule(name)
            if (found := rule.changed(a, b, by_any_type=by_any_type)) is None:
                return None
            if not len(found):
                continue
            pairs, a, b = pairs[found], a.take(found), b.take(found)
            if (reached := self.chosen.reaches_into(Path(name))) or _has_objects(a, b):
                in_members = {self._named(path, old, new): pairs[some] for path, some in self._in_members(name, a, b)}
                if rule.is_of_declared_text and not reached:  # in which a null member is not an absent one
                    in_members |= _rest(Path(name), pairs, in_members)
                changes |= in_members
                continue
            changes[Path(name)] = pairs
            if name not in said and (note := rule.explain(a, b)):
                notes[name] = f"records count as changed in {shown(name)}: " + note
        places = places_of(tuple(self.names))
        return dict(sorted(changes.items(), key=lambda each: places.get(each[0].field, len(places)))), notes

    def _named(self, path: Path, old: Rows, new: Rows) -> Path:
        """So that no two have one name, and one's changes take the place of the other's."""
        has_dots = any("." in step for step in (path.field, *path.steps))
        is_taken = path in self.layout or path in self._late_names(old, new)
        return path.in_brackets() if path.steps and (has_dots or is_taken) else path

    def _in_members(self, name: str, old: Column, new: Column) -> Iterator[tuple[Path, Ints]]:
        """Of values that differ as wholes. A member has no type unless one is declared."""
        for path, pairs, a, b in unequal_members(Path(name), with_objects(old), with_objects(new), self.chosen):
            if path.steps:
                types = [side.types.get(path, TEXT) for side in self.sides]
                sides = Sides(path, [side.name for side in self.sides], types, self.folding)
                rule = Rule.of(sides, ("json", "json"), self.tolerances.get(path))
                pairs = pairs[rule.changed(Column(a, "json"), Column(b, "json"), by_any_type=False)]
            if len(pairs):
                yield path, pairs

    def plainly_same(self, old: Rows, new: Rows) -> Mask:
        """Which pairs have the same text or the same stored values, so that no rule need look at them."""
        same = np.ones(len(old), np.bool_)
        for _, pairs, _, _ in self._suspects(*self.aligned(old, new)):
            same[pairs] = False
        return same

    def _both(self, form: str) -> bool:
        return all(side.form == form for side in self.sides)

    def _late_names(self, old: Rows, new: Rows) -> list[str]:
        return [] if self.late is None else sorted({*old.fields(), *new.fields()}.difference(self.layout, self.late))

    def _suspects(self, old: Rows, new: Rows) -> _Suspects:
        """Pairs with the same text need no closer look, and most have. But that is so only in one notation."""
        everyone = np.arange(len(old))
        alike = [name for name in self.names if self.rule(name).spelt_alike]
        for name in self.names if len(alike) < len(self.names) else ():
            if not (rule := self.rule(name)).spelt_alike:
                yield name, everyone, old.read(name, rule.sides.types[0]), new.read(name, rule.sides.types[1])
        sparse = self._late_names(old, new)
        if self._both("json"):
            sparse += alike
        elif any(side.form == "text" for side in self.sides):
            yield from self._unequal_cells(old, new, alike)
        else:
            yield from filter(None, (_unequal_values(name, old.column(name), new.column(name)) for name in alike))
        if sparse:
            yield from _unequal_members(old.sparse().json(), new.sparse().json(), sparse)

    def _unequal_cells(self, old: Rows, new: Rows, names: Sequence[str]) -> _Suspects:
        """Whole lines are compared first, and then all the cells of those that differ at once."""
        written = tuple(self.layout if self.whole else names)
        lines = [rows.csv(written) for rows in (old, new) if names]
        if not lines or not len(pairs := np.flatnonzero(lines[0].differ(lines[1]))):
            return
        a, b = (CsvRows(some.take(pairs), written).values() for some in lines)
        cells, wanted = a.differ(b).reshape(len(written), len(pairs)), set(names)
        for place in np.flatnonzero(cells.any(axis=1)).tolist():
            if (name := written[place]) in wanted:
                records = np.flatnonzero(cells[place])
                before, after = (
                    Column(values.take(place * len(pairs) + records), "text")
                    if side.form == "text"
                    else rows.take(pairs[records]).column(name)
                    for side, rows, values in zip(self.sides, (old, new), (a, b), strict=True)
                )
                yield name, pairs[records], before, after

    def _of_objects(self, old: Rows, new: Rows) -> Changes:
        def same(a: Any, b: Any, tolerance: Decimal | None) -> bool:
            with suppress(TypeError):  # pandas' NA is neither equal nor unequal
                if a is b or a == b or (a != a and b != b):
                    return True
            if isinstance(a, str) and isinstance(b, str) and self.folding.apply(a) == self.folding.apply(b):
                return True
            return tolerance is not None and is_close(tolerance, str(a), str(b))

        changes = defaultdict[Path, list[int]](list)
        for field_path in map(Path, [*self.names, *self._late_names(old, new)]):
            for index, pair in enumerate(zip(field_path.objects(old), field_path.objects(new), strict=True)):
                for path, a, b in () if same(*pair, None) else unequal_objects(field_path, *pair, self.chosen):
                    if not same(a, b, self.tolerances.get(path)):
                        changes[path].append(index)
        return {path: np.array(indices) for path, indices in changes.items()}


def _rest(path: Path, pairs: Ints, in_members: Changes) -> Changes:
    """The whole field has changed in each pair in which none of its members has."""
    others = [indices for member, indices in in_members.items() if member != path]
    return {path: rest} if len(rest := np.setdiff1d(pairs, np.concatenate([pairs[:0], *others]))) else {}


def _has_objects(*columns: Column) -> bool:
    nested = [
        each for each in columns if each.form == "json" or (each.form == "stored" and stored.is_nested(each.arrow))
    ]
    return any((each.json_cells().first_bytes() == ord("{")).any() for each in nested)


def _unequal_values(name: str, old: Column, new: Column) -> _Suspect | None:
    unequal = None
    if old.form == new.form == "stored":
        are_strings = (
            stored.is_string(old.arrow) and stored.is_string(new.arrow) and not (old.is_coded and new.is_coded)
        )
        unequal = (
            old.cells().differ(new.cells())
            if are_strings
            else stored.may_differ(old.encoded(old.arrow), new.encoded(new.arrow))
        )
    if unequal is None:
        return name, np.arange(len(old)), old, new
    return (name, pairs, old.take(pairs), new.take(pairs)) if len(pairs := np.flatnonzero(unequal)) else None


def _unequal_members(old: Texts, new: Texts, names: Sequence[str]) -> _Suspects:
    """Of lines of JSON."""
    if len(pairs := np.flatnonzero(old.differ(new))):
        for name, some, a, b in unequal_by_name(old.take(pairs), new.take(pairs), names):
            yield name, pairs[some], Column(a, "json"), Column(b, "json")


def describe_changes(field: str, changes: Changes, old: Rows, new: Rows, *, objects: bool) -> Rows:
    """Rows of one field that gives each pair's from and to, or null if it has none. One more, null, comes last."""
    if objects:
        described: list[dict[str, Any]] = [{} for _ in range(len(old) + 1)]
        for name, indices in changes.items():
            before, after = name.objects(old), name.objects(new)
            for index in indices.tolist():
                described[index][str(name)] = {"from": before[index], "to": after[index]}
        return ObjectRows([{field: each or None} for each in described])
    members: Mapping[int, list[str]] = {int(index): [] for indices in changes.values() for index in indices}
    for name, indices in changes.items():
        was, now = (name.values(rows.take(indices), Column.json_cells).fill_null("null") for rows in (old, new))
        texts = joined(orjson.dumps(str(name)), ':{"from":', was, ',"to":', now, "}")
        for index, text in zip(indices.tolist(), texts.to_strings(), strict=True):
            members[index].append(text)
    values = Texts.of(["null", *("{" + ",".join(each) + "}" for each in members.values())])
    chosen = np.zeros(len(old) + 1, np.int64)
    chosen[list(members)] = np.arange(1, len(members) + 1)
    return TableRows({field: Column(values.take(chosen), "json")}, len(chosen))
