"""The output of a join: which fields it has, and making its records from pairs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from streammerge.errors import UsageError, shown
from streammerge.expressions.columns import ColumnSpec
from streammerge.expressions.errors import BadValue
from streammerge.operators.pairs import ABSENT
from streammerge.records.batch import Batch, beside, stacked
from streammerge.records.layout import Field, Layout, match
from streammerge.records.matching import Ints
from streammerge.records.origin import BadRecord, Gathered
from streammerge.records.rows import ObjectRows, Rows, Shape, Slot
from streammerge.records.types import widen

if TYPE_CHECKING:
    from streammerge.expressions.compile import Compiled

Function = tuple[str, Callable[[Any, Any], Any]]


class AllNull(dict[str, None]):
    """What a column's function gets for the absent side: false, and None for any field."""

    def __missing__(self, name: str) -> None:
        return None

    def __getattr__(self, name: str) -> None:
        if name.startswith("__"):
            raise AttributeError(name)


@dataclass(frozen=True)
class Picked:
    """One side's records for a stretch of the output."""

    batch: Batch | None
    indices: Ints
    objects: bool

    def rows(self, shape: Shape | None = None, otherwise: Rows | None = None) -> Rows:
        """With nulls where the side is absent, or there the records of `otherwise` in turn."""
        present = self.indices != ABSENT
        chosen = self.indices[present]
        parts = []
        if self.batch and len(chosen):
            rows = self.batch.rows
            whole = len(chosen) == len(rows) and (chosen == np.arange(len(rows))).all()
            parts.append(rows if whole else rows.take(chosen))
            parts[0] = parts[0].shaped(shape) if shape else parts[0]
        if len(chosen) == len(present):
            return parts[0]
        nothing = otherwise or self._nothing()
        parts.append(nothing.shaped(shape) if shape and not otherwise else nothing)
        fill = np.cumsum(~present) - 1 if otherwise else 0
        return stacked(parts).take(np.where(present, np.cumsum(present) - 1, len(chosen) + fill))

    def _nothing(self) -> Rows:
        if self.objects:
            return ObjectRows([AllNull()])
        from streammerge.records.table_rows import TableRows

        return TableRows({}, 1)


Part = Callable[[Picked, Picked], Rows]


@dataclass(frozen=True)
class JoinColumns:
    layout: Layout | None  # None: A's objects, untouched
    parts: Sequence[Part]
    objects: tuple[bool, bool]

    def __call__(self, a: Batch | None, in_a: Ints, b: Batch | None, in_b: Ints) -> tuple[Batch, list[BadRecord]]:
        bad: list[BadRecord] = []
        while len(in_a):
            sides = Picked(a, in_a, self.objects[0]), Picked(b, in_b, self.objects[1])
            origins = [side.origin for side in (a, b) if side]
            origin = Gathered(origins, np.where(in_a != ABSENT, in_a, len(a or ()) + in_b))
            try:
                return Batch(beside([part(*sides) for part in self.parts]), origin), bad
            except BadValue as error:
                from_b = in_a[error.index] == ABSENT or (error.side == "b" and in_b[error.index] != ABSENT)
                batch, indices = (b, in_b) if from_b else (a, in_a)
                assert batch
                bad.append(batch.bad(int(indices[error.index]), error.problem, error.remedy, fatal=True))
                if not bad[-1].place.input.forgiving:
                    break
                in_a, in_b = np.delete(in_a, error.index), np.delete(in_b, error.index)
        some = a or b
        assert some
        return some.slice(0, 0), bad


def all_fields(a: Layout, b: Layout, keys: Sequence[tuple[str, str]], *, extras: bool) -> tuple[Layout, list[Part]]:
    """A's fields, then B's. `keys` pairs the names of key fields, which appear once if they are alike."""
    clashes = match(b, a)
    shared = {in_a: in_b for in_a, in_b in keys if clashes.get(in_a) == in_b}
    left = [replace(f, type=widen(f.type, b.by_name[shared[f.name]].type)) if f.name in shared else f for f in a]
    right, slots, suffixed = [], [], set(clashes.values())
    for field in b.without(shared.values()):
        name = f"{field.name}_b" if field.name in suffixed else field.name
        if name != field.name and (a.find(name) or b.find(name)):
            raise UsageError(
                f"both sides have a field {shown(field.name)}, and the name {shown(name)} is taken too.",
                "Choose the columns with -c, or --rename one.",
            )
        right.append(replace(field, name=name))
        slots.append(Slot(name, field.name, field.type))

    def own_type(field: Field, side: Layout, name: str) -> Any:
        own = side.by_name[name].type
        return own if own and field.type and (own.format or own.kind == field.type.kind) else field.type

    of_a = Shape(tuple(Slot(f.name, f.name, own_type(f, a, f.name)) for f in left), extras)
    of_keys = Shape(
        tuple(
            Slot(f.name, shared.get(f.name), own_type(f, b, shared[f.name]) if f.name in shared else f.type)
            for f in left
        )
    )
    of_b = Shape(tuple(slots), extras, dropped=frozenset(shared.values()))

    def a_or_its_key(a: Picked, b: Picked) -> Rows:
        lone_b = replace(b, indices=b.indices[a.indices == ABSENT])
        return a.rows(of_a, lone_b.rows(of_keys) if len(lone_b.indices) else None)

    parts: list[Part] = [a_or_its_key, lambda a, b: b.rows(of_b)]
    return Layout((*left, *right), extras and (a.open or b.open)), parts


def chosen_columns(columns: Sequence[ColumnSpec | Function], a: Layout, b: Layout) -> tuple[Layout, list[Part]]:
    compiled: list[Compiled | Function] = []
    for column in columns:
        if isinstance(column, ColumnSpec):
            from streammerge.expressions.compile import compile_column

            compiled += compile_column(column, a, b)
        else:
            compiled.append(column)
    fields = [Field(c[0], json=True) if isinstance(c, tuple) else Field(c.name, c.type) for c in compiled]
    layout = Layout(tuple(fields))
    if clash := next((field.name for field in fields if layout.by_name[field.name] is not field), None):
        raise UsageError(f"two columns are named {shown(clash)}.", "Name one of them: -c NAME=EXPRESSION.")

    def kind(column: "Compiled | Function") -> str:
        return "function" if isinstance(column, tuple) else column.source[0] if column.source else "expression"

    makers: dict[str, Any] = {"function": _called, "expression": _evaluated, "a": _passed_on, "b": _passed_on}
    return layout, [makers[name](list(run)) for name, run in groupby(compiled, kind)]


def _passed_on(columns: Sequence["Compiled"]) -> Part:
    shape = Shape(tuple(Slot(column.name, column.source and column.source[1], column.type) for column in columns))
    from_a = columns[0].source is not None and columns[0].source[0] == "a"
    return lambda a, b: (a if from_a else b).rows(shape)


def _evaluated(columns: Sequence["Compiled"]) -> Part:
    from streammerge.records.table_rows import TableRows

    def part(a: Picked, b: Picked) -> Rows:
        sides = a.rows(), b.rows()
        return TableRows({column.name: column.evaluate(*sides) for column in columns}, len(a.indices))

    return part


def _called(columns: Sequence[Function]) -> Part:
    def part(a: Picked, b: Picked) -> Rows:
        def records(side: Picked) -> list[Any]:
            pairs = zip(side.rows().objects(), side.indices.tolist(), strict=True)
            return [AllNull() if index == ABSENT else record for record, index in pairs]

        pairs = zip(records(a), records(b), strict=True)
        return ObjectRows([{name: function(x, y) for name, function in columns} for x, y in pairs])

    return part
