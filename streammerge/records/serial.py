"""Batches, layouts and types as the spool and a checkpoint have them: as they are, in a form that names no class.

A batch is the MessagePack of `[rows, origin, keys]`, and then a diff's `changes` as rows, if it has them. Integers are
8 bytes each, little-endian, end to end. Texts are `[their bytes end to end, the integers that say where each starts and
the last stops]`. A column's values are such texts, with a third item that has a byte for each null or is null, or else
an Arrow IPC stream of one column. Stored values without a type have Arrow's. `which` is empty if there is one input.

    rows    ["csv", lines, names]   ["json", lines, names or null]   ["stored", an Arrow IPC stream, [type, ...]]
            ["table" or "log", length, [[name, form, type, values], ...]]
            ["shaped", rows, shape]   ["beside", [rows, ...], record, ...]   ["mixed", [rows, ...], order or null]
    origin  [[[name, unit, sender, key], ...], which, numbers], and then one origin for each further part
    keys    null   ["integers", integers, counting]   ["texts", texts]
            ["small", integers, how many each one holds]   ["two", keys, keys or null if they are the same]
            ["state", keys, {name: [numpy's name for the type, the values, or large integers in hexadecimal]}]

The spool keeps shapes, types and inputs in memory, and writes only their places in its list of them.
"""

from __future__ import annotations

import base64
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, cast

import msgspec
import numpy as np

from streammerge.kernel.binding import Ints, NDArray
from streammerge.kernel.texts import Texts
from streammerge.records.arrays.arrow import pa
from streammerge.records.arrays.chunks import decoded
from streammerge.records.batch import Batch
from streammerge.records.keys.array_keys import ArrayKeys
from streammerge.records.keys.entries import KeysWithState
from streammerge.records.keys.keys import Keys
from streammerge.records.keys.matching import TwoKeys
from streammerge.records.origin import InputId, Scattered
from streammerge.records.rows.csv_rows import CsvRows
from streammerge.records.rows.json_rows import JsonRows
from streammerge.records.rows.log_rows import LogRows
from streammerge.records.rows.rows import Rows
from streammerge.records.rows.shaped import Shaped
from streammerge.records.rows.stored_rows import StoredRows
from streammerge.records.rows.table_rows import TableRows
from streammerge.records.rows.views import Beside, Mixed
from streammerge.records.schema.column import Column
from streammerge.records.schema.layout import Field, Layout
from streammerge.records.schema.shape import Shape, Slot
from streammerge.records.schema.stored import type_of
from streammerge.records.schema.types import Type, type_from_json, type_to_json

T = TypeVar("T")


def dump_type(type: Type | None) -> dict[str, Any] | None:
    if type is None:
        return None
    stored = None if type.stored is None else base64.b64encode(pa.schema([("", type.stored)]).serialize()).decode()
    return (type_to_json(type) or {}) | {"stored": stored}


def load_type(saved: Mapping[str, Any] | None) -> Type | None:
    if saved is None:
        return None
    stored = saved.get("stored") and pa.ipc.read_schema(pa.py_buffer(base64.b64decode(saved["stored"]))).types[0]
    return type_from_json({**saved, "stored": stored})


def dump_layout(layout: Layout) -> dict[str, Any]:
    fields, beyond = ([_dump_field(field) for field in some] for some in (layout.fields, layout.beyond))
    return {"fields": fields, "open": layout.open, "tentative": layout.tentative, "beyond": beyond}


def load_layout(saved: Mapping[str, Any]) -> Layout:
    fields, beyond = (tuple(map(_load_field, saved[name])) for name in ("fields", "beyond"))
    return Layout(fields, saved["open"], saved["tentative"], beyond)


def _dump_field(field: Field) -> list[Any]:
    members = None if field.members is None else list(map(_dump_field, field.members))
    return [field.name, field.json, dump_type(field.type), field.late, field.guessed, field.part, members]


def _load_field(saved: Sequence[Any]) -> Field:
    name, json, type, late, guessed, part, members = saved
    return Field(
        name, load_type(type), json, late, guessed, part, None if members is None else tuple(map(_load_field, members))
    )


def dump_batch(batch: Batch, shared: list[Any] | None = None) -> bytes:
    """What many batches have in common is added to `shared`, if that is given, and not written."""
    changes = [_dump_rows(batch.changes, shared)] if batch.changes else []
    origin = _dump_origin(batch.origin.resolved(), shared)
    return msgspec.msgpack.encode([_dump_rows(batch.rows, shared), origin, _dump_keys(batch.keys), *changes])


def load_batch(data: bytes, shared: Sequence[Any] = ()) -> Batch:
    rows, origin, keys, *changes = msgspec.msgpack.decode(data)
    batch = Batch(
        _load_rows(rows, shared),
        _load_origin(origin, shared),
        changes=_load_rows(changes[0], shared) if changes else None,
    )
    return batch.with_keys(_load_keys(keys)) if keys else batch


def _dump_shared(value: T, dump: Callable[[T], Any], shared: list[Any] | None) -> Any:
    if shared is None:
        return dump(value)
    shared.append(value)
    return len(shared) - 1


def _load_shared(saved: Any, load: Callable[[Any], T], shared: Sequence[Any]) -> T:
    return cast(T, shared[saved]) if isinstance(saved, int) else load(saved)


def _dump_origin(origin: Scattered, shared: list[Any] | None) -> list[Any]:
    def dump_inputs(inputs: list[InputId]) -> str:
        """A file's name need not be UTF-8, which JSON can escape and MessagePack cannot."""
        return json.dumps([[each.name, each.unit, each.sender, each.key] for each in inputs])

    which = b"" if len(origin.distinct) == 1 else _dump_ints(origin.which)
    others = (_dump_origin(each, shared) for each in origin.others)
    return [_dump_shared(origin.distinct, dump_inputs, shared), which, _dump_ints(origin.numbers), *others]


def _load_origin(saved: list[Any], shared: Sequence[Any]) -> Scattered:
    def load_inputs(inputs: str) -> list[InputId]:
        return [InputId(-1, name, unit, sender, tuple(key)) for name, unit, sender, key in json.loads(inputs)]

    inputs, which, numbers, *others = saved
    which = _load_ints(which) if which else np.zeros(len(numbers) // 8, np.uint8)
    others = [_load_origin(each, shared) for each in others]
    return Scattered(_load_shared(inputs, load_inputs, shared), which, _load_ints(numbers), others)


def _dump_rows(rows: Rows, shared: list[Any] | None) -> list[Any]:
    match rows:
        case CsvRows():
            return ["csv", _dump_texts(rows.lines), _dump_shared(rows.names, list, shared)]
        case JsonRows():
            return ["json", _dump_texts(rows.lines), rows.names]
        case StoredRows():
            types = _dump_shared(rows.chunks.fields.types, lambda types: list(map(dump_type, types)), shared)
            return ["stored", _dump_arrow(rows.as_batch()), types]
        case TableRows():
            columns = [
                [name, each.form, _dump_shared(each.type, dump_type, shared), _dump_values(each)]
                for name, each in rows.columns.items()
            ]
            return ["log" if isinstance(rows, LogRows) else "table", len(rows), columns]
        case Shaped():
            return ["shaped", _dump_rows(rows.base, shared), _dump_shared(rows.shape, _dump_shape, shared)]
        case Beside():
            return ["beside", [_dump_rows(part, shared) for part in rows.parts], *rows.records]
        case Mixed():
            rows = Mixed.of([rows])  # without the records that it does not pick, which may be a whole table
            order = None if rows.order is None else _dump_ints(rows.order)
            return ["mixed", [_dump_rows(part, shared) for part in rows.parts], order]
    return ["json", _dump_texts(rows.json())]


def _load_rows(saved: list[Any], shared: Sequence[Any]) -> Rows:
    match saved:
        case ["csv", lines, names]:
            return CsvRows(_load_texts(lines), _load_shared(names, tuple, shared))
        case ["json", lines, *names]:
            return JsonRows(_load_texts(lines), tuple(names[0]) if names and names[0] is not None else None)
        case ["stored", batch, types]:
            return StoredRows.of(
                _load_arrow(batch), _load_shared(types, lambda some: list(map(load_type, some)), shared)
            )
        case ["table" | "log" as kind, length, columns]:
            loaded = {n: _load_column(v, form, _load_shared(type, load_type, shared)) for n, form, type, v in columns}
            return LogRows(loaded, length) if kind == "log" else TableRows(loaded, length)
        case ["shaped", base, shape]:
            return Shaped(_load_rows(base, shared), _load_shared(shape, _load_shape, shared))
    parts = [_load_rows(part, shared) for part in saved[1]]
    if saved[0] == "beside":
        return Beside(parts, tuple(map(tuple, saved[2:])))
    return Mixed(parts, None if saved[2] is None else _load_ints(saved[2]))


def _dump_shape(shape: Shape) -> list[Any]:
    slots = [[slot.name, slot.source, dump_type(slot.type), slot.default] for slot in shape.slots]
    later = [dump_type(Type("text", shape.later))] if shape.later else []
    return [slots, shape.extras, shape.pad, shape.dropped, shape.unpadded, *later]


def _load_shape(saved: list[Any]) -> Shape:
    slots, extras, pad, dropped, unpadded, *later = saved
    slots = tuple(Slot(name, source, load_type(type), default) for name, source, type, default in slots)
    spelling = next((type.spelling for type in map(load_type, later) if type), None)
    return Shape(slots, extras, pad, frozenset(dropped), frozenset(unpadded), spelling)


def _dump_values(column: Column) -> Any:
    if column.form == "stored":
        return _dump_arrow(pa.record_batch({"": column.values}))
    nulls = column.raw().nulls()
    return [*_dump_texts(column.raw()), None if nulls is None else nulls.data]


def _load_column(saved: Any, form: Any, type: Type | None) -> Column:
    if isinstance(saved, list):
        return Column(_load_texts(saved).nulled(saved[2] and np.frombuffer(saved[2], np.bool_)), form, type)
    batch = _load_arrow(saved)
    return Column(decoded(batch.column(0)), form, type or (type_of(batch.field(0)) if form == "stored" else None))


def _dump_keys(keys: Keys) -> list[Any] | None:
    if isinstance(keys, KeysWithState):
        return ["state", _dump_keys(keys.ordering), {name: _dump_state(each) for name, each in keys.state.items()}]
    if isinstance(keys, TwoKeys):
        return ["two", _dump_keys(keys.ordering), None if keys.matching is keys.ordering else _dump_keys(keys.matching)]
    if isinstance(keys, ArrayKeys):
        if isinstance(keys.values, Texts):
            return ["texts", _dump_texts(keys.values)]
        integers = _dump_ints(keys.values)
        return ["integers", integers, keys.counting] if keys.parts == 1 else ["small", integers, keys.parts]
    return None


def _load_keys(saved: list[Any]) -> Keys:
    if saved[0] == "state":
        return KeysWithState(_load_keys(saved[1]), {name: _load_state(*each) for name, each in saved[2].items()})
    if saved[0] == "two":
        ordering = _load_keys(saved[1])
        return TwoKeys(ordering, _load_keys(saved[2]) if saved[2] else ordering)
    if saved[0] == "small":
        return ArrayKeys(_load_ints(saved[1]), parts=saved[2])
    return ArrayKeys(_load_texts(saved[1])) if saved[0] == "texts" else ArrayKeys(_load_ints(saved[1]), saved[2])


def _dump_state(values: NDArray[Any]) -> list[Any]:
    return [values.dtype.str, list(map(hex, values)) if values.dtype == object else np.ascontiguousarray(values).data]


def _load_state(type: str, saved: bytes | list[str]) -> NDArray[Any]:
    return (
        np.array([int(each, 16) for each in saved], object) if isinstance(saved, list) else np.frombuffer(saved, type)
    )


def _dump_ints(values: Ints) -> memoryview:
    return np.ascontiguousarray(values, "<i8").data


def _load_ints(data: bytes) -> Ints:
    return np.frombuffer(data, "<i8")


def _dump_texts(texts: Texts) -> list[memoryview]:
    return [texts.buffer().data, _dump_ints(texts.offsets())]


def _load_texts(saved: list[bytes]) -> Texts:
    return Texts.between(saved[0], _load_ints(saved[1]))


def _dump_arrow(batch: pa.RecordBatch) -> memoryview:
    with pa.ipc.new_stream(stream := pa.BufferOutputStream(), batch.schema) as writer:
        writer.write_batch(batch)
    return memoryview(stream.getvalue())


def _load_arrow(data: bytes) -> pa.RecordBatch:
    return pa.ipc.open_stream(data).read_next_batch()
