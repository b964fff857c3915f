"""The same records as each kind of rows."""

import json

import pyarrow as pa

from streammerge.kernel.texts import Texts
from streammerge.records.arrays import strings
from streammerge.records.arrays.lines import csv_cell
from streammerge.records.rows.csv_rows import CsvRows
from streammerge.records.rows.json_rows import JsonRows
from streammerge.records.rows.object_rows import ObjectRows
from streammerge.records.rows.stored_rows import StoredRows
from streammerge.records.rows.table_rows import TableRows
from streammerge.records.rows.views import Beside, Mixed
from streammerge.records.schema.column import Column
from streammerge.records.schema.shape import Shape, Slot


def text_array(values):
    return pa.array(values, strings.STRING)


def csv_line(values):
    return ",".join(csv_cell(value or "") for value in values) + "\n"


def only(records, names):
    return [{name: record[name] for name in names} for record in records]


def as_objects(records, names):
    return ObjectRows(records)


def as_csv(records, names):
    return CsvRows(Texts.of([csv_line(record.values()) for record in records]), tuple(names))


def as_json(records, names=()):
    return JsonRows(Texts.of([json.dumps(record) + "\n" for record in records]))


def as_uniform_json(records, names):
    return JsonRows(as_json(records).lines, tuple(names))


def as_text_columns(records, names):
    return TableRows({name: Column(text_array([r[name] for r in records]), "text") for name in names}, len(records))


def as_stored_columns(records, names):
    return StoredRows.of(pa.RecordBatch.from_pylist(records, pa.schema([(name, pa.string()) for name in names])))


def as_shaped(records, names):
    stored = [name.upper() for name in reversed(names)]
    rows = as_csv([dict(zip(stored, reversed(record.values()), strict=True)) for record in records], stored)
    return rows.shaped(Shape(tuple(Slot(name, name.upper()) for name in names)))


def as_beside(records, names):
    return Beside([as_csv(only(records, names[:1]), names[:1]), as_json(only(records, names[1:]))])


def as_mixed(records, names):
    parts = [as_json(records[1::2]), as_csv(records[::2], names), as_stored_columns(records, names)]
    return Mixed.of(parts).take([n // 2 + (0 if n % 2 else len(parts[0])) for n in range(len(records))])


def as_mixed_beside(records, names):
    parts = [as_mixed(only(records, some), some) for some in (names[:2], names[2:])]
    return Beside(parts).shaped(Shape(tuple(Slot(name, name) for name in names)))


KINDS = [
    as_objects,
    as_csv,
    as_json,
    as_uniform_json,
    as_text_columns,
    as_stored_columns,
    as_shaped,
    as_beside,
    as_mixed,
    as_mixed_beside,
]
