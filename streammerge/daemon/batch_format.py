"""Batches, layouts and types as a checkpoint has them: as they are, in a form that names no class of ours.

A batch is the MessagePack of `[rows, origin, keys]`, and then a diff's `changes` as rows, if it has them. Integers are
8 bytes each, little-endian, end to end. Texts are `[their bytes end to end, the integers that say where each starts and
the last stops]`. A column's values are an Arrow IPC stream of one column; stored values without a type have Arrow's.

    rows    ["csv", lines, names]   ["json", lines]   ["table" or "log", length, [[name, form, type, values], ...]]
            ["shaped", rows, shape]   ["beside", [rows, ...], record, ...]   ["mixed", [rows, ...], order or null]
    origin  [[[name, unit, sender, key], ...], which, numbers], and then one origin for each further part
    keys    null   ["integers", integers, counting]   ["texts", texts]
            ["two", keys, keys or null if they are the same]
"""

import base64
import json
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from streammerge.kernel.binding import Ints
from streammerge.kernel.texts import Texts
from streammerge.records.arrays.arrow import pa
from streammerge.records.arrays.strings import Array
from streammerge.records.batch import Batch
from streammerge.records.keys.array_keys import ArrayKeys
from streammerge.records.keys.keys import Keys
from streammerge.records.keys.matching import TwoKeys
from streammerge.records.origin import InputId, Scattered
from streammerge.records.rows.csv_rows import CsvRows
from streammerge.records.rows.json_rows import JsonRows
from streammerge.records.rows.log_rows import LogRows
from streammerge.records.rows.rows import Rows
from streammerge.records.rows.shaped import Shaped
from streammerge.records.rows.table_rows import TableRows
from streammerge.records.rows.views import Beside, Mixed
from streammerge.records.schema.column import Column
from streammerge.records.schema.layout import Field, Layout
from streammerge.records.schema.shape import Shape, Slot
from streammerge.records.schema.types import Type, type_from_json, type_to_json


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


def dump_batch(batch: Batch) -> bytes:
    changes = [_dump_rows(batch.changes)] if batch.changes else []
    return msgspec.msgpack.encode(
        [_dump_rows(batch.rows), _dump_origin(batch.origin.resolved()), _dump_keys(batch.keys), *changes]
    )


def load_batch(data: bytes) -> Batch:
    rows, origin, keys, *changes = msgspec.msgpack.decode(data)
    batch = Batch(_load_rows(rows), _load_origin(origin), changes=_load_rows(changes[0]) if changes else None)
    return batch.with_keys(_load_keys(keys)) if keys else batch


def _dump_origin(origin: Scattered) -> list[Any]:
    # A file's name need not be UTF-8, which JSON can escape and MessagePack cannot.
    inputs = json.dumps([[each.name, each.unit, each.sender, each.key] for each in origin.distinct])
    return [inputs, _dump_ints(origin.which), _dump_ints(origin.numbers), *map(_dump_origin, origin.others)]


def _load_origin(saved: list[Any]) -> Scattered:
    inputs, which, numbers, *others = saved
    ids = [InputId(-1, name, unit, sender, tuple(key)) for name, unit, sender, key in json.loads(inputs)]
    return Scattered(ids, _load_ints(which), _load_ints(numbers), list(map(_load_origin, others)))


def _dump_rows(rows: Rows) -> list[Any]:
    match rows:
        case CsvRows():
            return ["csv", _dump_texts(rows.lines), rows.names]
        case JsonRows():
            return ["json", _dump_texts(rows.lines)]
        case TableRows():
            kind, columns = "log" if isinstance(rows, LogRows) else "table", rows.columns.items()
            return [kind, len(rows), [[n, c.form, dump_type(c.type), _dump_array(c.values)] for n, c in columns]]
        case Shaped(shape=shape):
            slots = [[slot.name, slot.source, dump_type(slot.type), slot.default] for slot in shape.slots]
            return ["shaped", _dump_rows(rows.base), [slots, shape.extras, shape.pad, shape.dropped, shape.unpadded]]
        case Beside():
            return ["beside", list(map(_dump_rows, rows.parts)), *rows.records]
        case Mixed():
            rows = Mixed.of([rows])  # without the records that it does not pick, which may be a whole table
            order = None if rows.order is None else _dump_ints(rows.order)
            return ["mixed", list(map(_dump_rows, rows.parts)), order]
    return ["json", _dump_texts(rows.json())]


def _load_rows(saved: list[Any]) -> Rows:
    match saved:
        case ["csv", lines, names]:
            return CsvRows(_load_texts(lines), tuple(names))
        case ["json", lines]:
            return JsonRows(_load_texts(lines))
        case ["table" | "log" as kind, length, columns]:
            loaded = {n: _load_column(_load_array(v), form, type) for n, form, type, v in columns}
            return LogRows(loaded, length) if kind == "log" else TableRows(loaded, length)
        case ["shaped", base, [slots, extras, pad, dropped, unpadded]]:
            slots = tuple(Slot(name, source, load_type(type), default) for name, source, type, default in slots)
            return Shaped(_load_rows(base), Shape(slots, extras, pad, frozenset(dropped), frozenset(unpadded)))
        case ["beside", parts, *records]:
            return Beside(list(map(_load_rows, parts)), tuple(map(tuple, records)))
    return Mixed(list(map(_load_rows, saved[1])), None if saved[2] is None else _load_ints(saved[2]))


def _load_column(values: Array, form: Any, type: Mapping[str, Any] | None) -> Column:
    if form == "stored" and not type:
        return TableRows.of(pa.record_batch({"": values})).columns[""]
    return Column(values, form, load_type(type))


def _dump_keys(keys: Keys) -> list[Any] | None:
    if isinstance(keys, TwoKeys):
        return ["two", _dump_keys(keys.ordering), None if keys.matching is keys.ordering else _dump_keys(keys.matching)]
    if isinstance(keys, ArrayKeys):
        values = keys.values
        return (
            ["texts", _dump_texts(values)]
            if isinstance(values, Texts)
            else ["integers", _dump_ints(values), keys.counting]
        )
    return None


def _load_keys(saved: list[Any]) -> Keys:
    if saved[0] == "two":
        ordering = _load_keys(saved[1])
        return TwoKeys(ordering, _load_keys(saved[2]) if saved[2] else ordering)
    return ArrayKeys(_load_texts(saved[1])) if saved[0] == "texts" else ArrayKeys(_load_ints(saved[1]), saved[2])


def _dump_ints(values: Ints) -> memoryview:
    return np.ascontiguousarray(values, "<i8").data


def _load_ints(data: bytes) -> Ints:
    return np.frombuffer(data, "<i8")


def _dump_texts(texts: Texts) -> list[memoryview]:
    return [texts.buffer().data, _dump_ints(texts.offsets())]


def _load_texts(saved: list[bytes]) -> Texts:
    return Texts.between(saved[0], _load_ints(saved[1]))


def _dump_array(values: Array) -> bytes:
    table, stream = pa.record_batch({"": values}), pa.BufferOutputStream()
    with pa.ipc.new_stream(stream, table.schema) as writer:
        writer.write_batch(table)
    return bytes(stream.getvalue())


def _load_array(data: bytes) -> Array:
    return pa.ipc.open_stream(data).read_next_batch().column(0)
