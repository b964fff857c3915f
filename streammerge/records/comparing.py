"""Which fields differ between paired old and new records."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from decimal import Context, Decimal
from typing import Any, Literal

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from streammerge.records import json_values, key_parts, strings
from streammerge.records.column import Column
from streammerge.records.keyspec import KeyPart
from streammerge.records.rows import ObjectRows, Rows, as_record
from streammerge.records.scalars import read_value
from streammerge.records.strings import STRING, Array, Ints, Mask
from streammerge.records.table_rows import TableRows
from streammerge.records.types import NUMBERS, Type

Form = Literal["text", "json", "objects", "other"]
Changes = dict[str, Ints]  # by field, the indices of the pairs that differ in it

_ANY_PART = KeyPart("")
_EXACT = Context(prec=2000, traps=[])


@dataclass(frozen=True)
class Rule:
    """How one field is compared."""

    name: str
    type: Type | None = None  # compare by value, as this type
    tolerance: Decimal | None = None


@dataclass(frozen=True)
class Comparer:
    rules: Sequence[Rule]
    form: Form  # that both sides share
    layout: Sequence[str]  # every field that is known
    whole: bool  # all fields but the key are compared
    late: Collection[str] | None = None  # fields that turn up late are compared, unless they are among these

    def __call__(self, old: Rows, new: Rows) -> Changes:
        suspects = self._suspects(old, new)
        if not len(suspects):
            return {}
        if len(suspects) < len(old):
            old, new = old.take(suspects), new.take(suspects)
        rules = list(self.rules)
        if self.late is not None:
            rules += map(Rule, sorted({*old.fields(), *new.fields()}.difference(self.layout, self.late)))
        found = {rule.name: suspects[self._differs(rule, old, new)] for rule in rules}
        return {name: indices for name, indices in found.items() if len(indices)}

    def _suspects(self, old: Rows, new: Rows) -> Ints:
        """Pairs with the same text need no closer look, and most have."""
        names = self.layout if self.whole else [rule.name for rule in self.rules]
        if not len(old) or (not names and self.late is None):
            return np.empty(0, np.int64)
        if self.form == "json":
            return np.flatnonzero(_unequal(old.json(), new.json()))
        if self.form == "text" and set(self.layout).issuperset([*old.fields(), *new.fields()]):
            return np.flatnonzero(_unequal(old.csv(names), new.csv(names)))
        return np.arange(len(old))

    def _differs(self, rule: Rule, old: Rows, new: Rows) -> Mask:
        if self.form == "objects":
            pairs = zip(_values(old, rule.name), _values(new, rule.name), strict=True)
            return np.array([not _same_object(a, b, rule.tolerance) for a, b in pairs], np.bool_)
        as_json = self.form == "json" and not rule.type
        a, b = (rows.convert(rule.name, Column.json if as_json else _text) for rows in (old, new))
        differs = _unequal(a, b)
        if rule.type and rule.type.kind != "text" and differs.any():
            differs &= _unequal(*(_by_value(rows, rule.name, rule.type) for rows in (old, new)), nulls_differ=True)
        if rule.tolerance is not None and differs.any():
            _excuse(differs, old.text(rule.name), new.text(rule.name), lambda x, y: _close(x, y, rule))
        if as_json:
            _excuse(differs, a, b, json_values.same_value)
        elif self.form == "other":  # one side may hold as text what the other holds as JSON
            _excuse(differs, a, b, _same_structure)
        return differs


def _text(column: Column) -> Array:
    return strings.empty_to_null(column.text())


def _unequal(a: Array, b: Array, *, nulls_differ: bool = False) -> Mask:
    equal = strings.to_mask(pc.equal(a, b))
    if a.null_count and b.null_count and not nulls_differ:
        return ~(equal | strings.to_mask(pc.and_(a.is_null(), b.is_null())))
    return ~equal


def _by_value(rows: Rows, name: str, shared: Type) -> Array:
    """Each value's key, or null where it does not fit the type."""

    def encode(column: Column) -> Array:
        own = column.type if column.type and column.type.format else shared
        kind = "decimal" if own.kind == "int" else own.kind
        encoded = key_parts.by_value(column, _ANY_PART, Type(kind, own.format, zone=(column.type or own).zone))
        return pc.if_else(encoded.values.is_valid(), encoded.as_bytes(_ANY_PART), strings.NULL)

    return rows.convert(name, encode)


def _excuse(differs: Mask, a: Array, b: Array, same: Callable[[str, str], bool]) -> None:
    indices = np.flatnonzero(differs)
    pairs = zip(a.take(indices).to_pylist(), b.take(indices).to_pylist(), strict=True)
    differs[indices] = [x is None or y is None or not same(x, y) for x, y in pairs]


def _close(a: str, b: str, rule: Rule) -> bool:
    assert rule.tolerance is not None
    type = Type("decimal", rule.type.format if rule.type and rule.type.kind in NUMBERS else None)
    try:
        x, y = read_value(a, type), read_value(b, type)
    except ValueError:
        return False
    assert isinstance(x, Decimal) and isinstance(y, Decimal)
    return _EXACT.subtract(x, y).copy_abs() <= rule.tolerance


def _same_structure(a: str, b: str) -> bool:
    try:
        return a[0] in "{[" and json_values.same_value(a, b)
    except (ValueError, RecursionError):
        return False


def _values(rows: Rows, name: str) -> list[Any]:
    return [as_record(record).get(name) for record in rows.objects()]


def _same_object(a: Any, b: Any, tolerance: Decimal | None) -> bool:
    if a == b or (a != a and b != b):
        return True
    return tolerance is not None and _close(str(a), str(b), Rule("", tolerance=tolerance))


def describe_changes(field: str, changes: Changes, old: Rows, new: Rows) -> Rows:
    """Rows of one field that gives, for each pair, the from and to of its changes. Null if it has none."""
    if isinstance(old, ObjectRows) and isinstance(new, ObjectRows):
        described: list[dict[str, Any]] = [{} for _ in range(len(old))]
        for name, indices in changes.items():
            before, after = _values(old, name), _values(new, name)
            for index in indices.tolist():
                described[index][name] = {"from": before[index], "to": after[index]}
        return ObjectRows([{field: each or None} for each in described])
    members: Mapping[int, list[str]] = {int(index): [] for indices in changes.values() for index in indices}
    for name, indices in changes.items():
        before, after = (rows.take(indices).convert(name, Column.json).fill_null("null") for rows in (old, new))
        texts = strings.joined(orjson.dumps(name).decode() + ':{"from":', before, ',"to":', after, "}")
        for index, text in zip(indices.tolist(), texts.to_pylist(), strict=True):
            members[index].append(text)
    values = pa.array(["null", *("{" + ",".join(each) + "}" for each in members.values())], STRING)
    chosen = np.zeros(len(old), np.int64)
    chosen[list(members)] = np.arange(1, len(members) + 1)
    return TableRows({field: Column(values.take(chosen), "json")}, len(old))
