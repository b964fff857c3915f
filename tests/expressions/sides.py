"""Build the two sides of a join from a few values, and evaluate a column on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from streammerge.expressions.columns import parse_column
from streammerge.expressions.compile import Compiled, compile_column
from streammerge.expressions.sources import Sources
from streammerge.kernel.texts import Texts
from streammerge.records.arrays.lines import csv_lines
from streammerge.records.rows.csv_rows import CsvRows
from streammerge.records.rows.json_rows import JsonRows
from streammerge.records.rows.rows import Rows
from streammerge.records.rows.stored_rows import StoredRows
from streammerge.records.schema.column import Column
from streammerge.records.schema.layout import Field, Layout
from streammerge.records.schema.types import parse_type

Cells = Sequence[str | None]


@dataclass
class Input:
    rows: Rows
    types: Mapping[str, str] = field(default_factory=dict)
    sample: int = 1000
    zone: str = "UTC"

    @property
    def layout(self) -> Layout:
        fields = []
        for name in self.rows.fields():
            declared = self.types.get(name)
            sample = self.rows.slice(0, min(self.sample, len(self.rows)))
            type = parse_type(declared) if declared else sample.detect(name)
            fields.append(Field(name, type and type.spelt(zone=self.zone), isinstance(self.rows, JsonRows)))
        return Layout(tuple(fields))


def csv(columns: Mapping[str, Cells]) -> Rows:
    return CsvRows(csv_lines(list(map(Texts.of, columns.values()))), tuple(columns))


def jsonl(*lines: str) -> Rows:
    return JsonRows(Texts.of(line + "\n" for line in lines))


def stored(**columns: object) -> Rows:
    return StoredRows.of(pa.record_batch(columns))


def compiled(column: str, a: Input, b: Input | None = None) -> Compiled:
    other = b.layout if b else Layout((Field("unused"),))
    return compile_column(parse_column(column), Sources({"a": a.layout, "b": other}))


def evaluate(column: str, a: Input, b: Input | None = None) -> Column:
    return compiled(column, a, b).evaluate(a.rows, (b or a).rows)


def texts(column: str, a: Input, b: Input | None = None) -> list[str | None]:
    return list(evaluate(column, a, b).text().to_pylist())


def jsons(column: str, a: Input, b: Input | None = None) -> list[str]:
    return list(evaluate(column, a, b).json().fill_null("null").to_pylist())
