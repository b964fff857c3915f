"""Which members of a diff's nested values differ, and which of those count."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from streammerge.kernel import json
from streammerge.kernel.binding import Ints
from streammerge.kernel.texts import Texts
from streammerge.records.rows.json_members import Members
from streammerge.records.rows.json_rows import at_path
from streammerge.records.rows.object_rows import as_record
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.column import Column
from streammerge.records.schema.layout import MAX_FIELDS, path_in_brackets
from streammerge.structs import dataclass

_ON_ONE_LINE = bytes.maketrans(b"\r\n", b"\t\t")


class Path(str):
    """The name of a field, or of a member such as `meta.rev`."""

    field: str
    steps: tuple[str, ...]

    def __new__(cls, field: str, steps: Sequence[str] = (), name: str | None = None) -> Path:
        path = super().__new__(cls, name or ".".join([field, *steps]))
        path.field, path.steps = field, tuple(steps)
        return path

    def __reduce__(self) -> tuple[Any, ...]:
        return Path, (self.field, self.steps, str(self))

    def in_brackets(self) -> Path:
        return Path(self.field, self.steps, path_in_brackets([self.field, *self.steps]))

    def __truediv__(self, step: str) -> Path:
        return Path(self.field, (*self.steps, step))

    def is_within(self, other: Path) -> bool:
        return self.field == other.field and self.steps[: len(other.steps)] == other.steps

    def values(self, rows: Rows, view: Callable[[Column], Texts]) -> Texts:
        def own(column: Column) -> Texts:
            return view(at_path(Column(with_objects(column), "json"), self.steps) if self.steps else column)

        found: Texts = rows.convert(self.field, own)
        return found

    def objects(self, rows: Rows) -> list[Any]:
        values = [as_record(record).get(self.field) for record in rows.objects()]
        for step in self.steps:
            values = [value.get(step) if isinstance(value, Mapping) else None for value in values]
        return values


def with_objects(column: Column) -> Texts:
    """An object that is held as text counts as one."""
    values, cells = column.json_cells(), column.cells()
    spelt = np.flatnonzero((values.first_bytes() == ord('"')) & (cells.first_bytes() == ord("{")))
    if not len(spelt):
        return values
    scan = json.scan(b"\n".join(each.translate(_ON_ONE_LINE) for each in cells.take(spelt).to_list()), MAX_FIELDS)
    are_objects = spelt[scan.flags <= json.UNTIDY]
    return values.patched(are_objects, cells.take(are_objects))


@dataclass(frozen=True)
class Chosen:
    """The members that `--compare` and `--ignore` name."""

    compared: Sequence[Path] = ()  # of the fields of which only some members are
    ignored: Sequence[Path] = ()
    others: Sequence[Path] = ()  # that have a tolerance or a type

    def counts(self, path: Path) -> bool:
        """Whether all of it is compared, but for members that are ignored."""
        own = [each for each in self.compared if each.field == path.field]
        return (not own or any(map(path.is_within, own))) and not any(map(path.is_within, self.ignored))

    def reaches_into(self, path: Path) -> bool:
        return any(each.is_within(path) and each != path for each in (*self.compared, *self.ignored, *self.others))

    def part_of(self, path: Path, value: Any) -> Any:
        """With null for each member that does not count."""
        if isinstance(value, Mapping) and self.reaches_into(path):
            return {name: self.part_of(path / name, own) for name, own in value.items()}
        return value if self.counts(path) else None


def unequal_members(path: Path, a: Texts, b: Texts, chosen: Chosen) -> Iterator[tuple[Path, Ints, Texts, Texts]]:
    """Of JSON values: each member that counts and is not the same text, the pairs that have it so, and its values.

    Two objects are gone into. So is an object beside a null, if an option names one of its members.
    """
    firsts = [values.first_bytes() for values in (a, b)]
    objects, nulls = ([np.isin(each, list(marks)) for each in firsts] for marks in (b"{", b"\0n"))
    goes_into = objects[0] & objects[1]
    if chosen.reaches_into(path):
        goes_into |= (objects[0] | objects[1]) & (nulls[0] | nulls[1] | (not chosen.counts(path)))
    if chosen.counts(path) and len(whole := np.flatnonzero(~goes_into)):
        yield path, whole, a.take(whole), b.take(whole)
    if not len(pairs := np.flatnonzero(goes_into)):
        return
    for name, some, first, second in unequal_by_name(a.take(pairs), b.take(pairs)):
        if chosen.counts(path / name) or chosen.reaches_into(path / name):
            for member, places, *values in unequal_members(path / name, first, second, chosen):
                yield member, pairs[some[places]], values[0], values[1]


def unequal_by_name(
    old: Texts, new: Texts, names: Sequence[str] | None = None
) -> Iterator[tuple[str, Ints, Texts, Texts]]:
    """Of JSON objects. The work follows the members that they have, however many names there are."""
    sides = [Members(objects) for objects in (old, new)]
    names = list(dict.fromkeys([*sides[1].names, *sides[0].names])) if names is None else names
    places = {name: place for place, name in enumerate(names)}
    # A cell is a member of a pair, and they are numbered member after member.
    own = [np.array([places.get(name, -1) for name in side.names], np.int64)[side.fields] for side in sides]
    own = [np.where(fields < 0, -1, fields * len(old) + side.records) for fields, side in zip(own, sides, strict=True)]
    cells = np.union1d(*own)
    a, b = (
        Texts.repeat(None, len(cells)).patched(cells.searchsorted(numbers), side.values)
        for numbers, side in zip(own, sides, strict=True)
    )
    unequal = np.flatnonzero(a.fill_null("null").differ(b.fill_null("null")) & (cells >= 0))
    fields, records = np.divmod(cells[unequal], len(old))
    for start, stop in pairwise(np.flatnonzero(np.diff(fields, prepend=-1, append=-1)).tolist()):
        yield names[fields[start]], records[start:stop], a.take(unequal[start:stop]), b.take(unequal[start:stop])


def unequal_objects(path: Path, a: Any, b: Any, chosen: Chosen) -> Iterator[tuple[Path, Any, Any]]:
    """The same for one pair of Python's values."""
    objects, nulls = [isinstance(each, Mapping) for each in (a, b)], a is None or b is None
    if all(objects) or (any(objects) and chosen.reaches_into(path) and (nulls or not chosen.counts(path))):
        first, second = (each if isinstance(each, Mapping) else {} for each in (a, b))
        if all(isinstance(name, str) for name in (*first, *second)):
            for name in {**second, **first}:
                yield from unequal_objects(path / name, first.get(name), second.get(name), chosen)
            return
    if chosen.counts(path):
        yield path, a, b
