"""What an encoder does, and the two that a format from another package builds on."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from functools import cached_property
from typing import IO, Any, ClassVar

from streammerge.errors import UnfitValue, shown
from streammerge.formats.output_quoting import OutputQuoting
from streammerge.kernel.texts import Texts
from streammerge.messages import say
from streammerge.records.arrays import strings
from streammerge.records.arrays.arrow import pa, pc
from streammerge.records.arrays.strings import Array
from streammerge.records.batch import Batch
from streammerge.records.rows.object_rows import as_record
from streammerge.records.rows.rows import Rows
from streammerge.records.schema import casts
from streammerge.records.schema.column import Column
from streammerge.records.schema.layout import Field, Layout
from streammerge.records.schema.stored import SHOWN_SCALE, kind_of
from streammerge.structs import dataclass


@dataclass
class Encoder:
    """Writes the records of one file to `out`, a binary file object that cannot seek.

    Methods are called one at a time, though not always from the same thread. Compression, and the writing of
    `out` to its destination, are done for you, so do not close it. A memoryview that you write is not copied,
    so do not reuse its memory.
    """

    out: IO[bytes]
    layout: Layout  # `layout.names` are the fields, in order
    delimiter: str | None = None
    seekable: bool = True  # whoever reads the output will be able to seek in it
    colour: bool = False
    quoting: OutputQuoting = dataclasses.field(default_factory=OutputQuoting)

    def __post_init__(self) -> None:
        """Called once, before any other method. Set up your state here, and write nothing."""

    def begin(self) -> None:
        """Write what starts a file, such as a header.

        This is not called when a file of an `appendable` format is continued, so state that is set up here
        would be missing after a restart.
        """

    def write(self, batch: Batch) -> None:
        """Called for each batch in turn. A batch is never empty."""
        raise NotImplementedError

    def release(self) -> None:
        """Called when the inputs are quiet, and before a checkpoint. An `appendable` format writes all it holds."""

    def finish(self) -> None:
        """Called once after the last record, even if there was none. Write what is held, and any footer."""

    def discard(self) -> None:
        """Called in the place of `finish` if the run fails. Remove any temporary files."""

    def _require_fields(self, batch: Batch, form: str) -> None:
        if not self.layout.fields:
            raise batch.place(0).error(f"the record has no fields to write as {form}.", say("Use {--to:jsonl}."))


class LinesEncoder(Encoder):
    """An encoder whose lines for one batch do not depend on any other, so that several threads may make them."""

    native: ClassVar[type[Rows]]  # whose lines are copied as they are

    def lines(self, batch: Batch) -> Texts:
        raise NotImplementedError

    def converts(self, rows: Rows) -> bool:
        """Whether every value has to be spelt anew, which takes several times as long as reading it did."""
        return not any(isinstance(leaf, self.native) for leaf in rows.leaves())

    def write(self, batch: Batch) -> None:
        self.write_lines(self.lines(batch))

    def write_lines(self, lines: Texts) -> None:
        self.out.write(lines.buffer().data)


class DictEncoder(Encoder):
    """An encoder that is given each record as a dict."""

    def write_record(self, record: Mapping[str, Any]) -> None:
        """Called for each record in turn. Raise ValueError for one that the format cannot hold.

        That ends the run with your message and the record's input and line, unless the record is rejected. Then
        what you wrote for its batch is dropped, and the other records come again. The usual mistake is to expect
        only text: a value may be None, a bool, an int, a float, a Decimal, a list or a dict.
        """
        raise NotImplementedError

    def write(self, batch: Batch) -> None:
        for index, item in enumerate(batch.rows.objects()):
            try:
                self.write_record(as_record(item))
            except ValueError as error:
                raise batch.place(index).error(str(error), say("Correct the record, or use {--to:jsonl}.")) from error


class ArrowEncoder(Encoder):
    """An encoder that is given Arrow record batches."""

    @cached_property
    def schema(self) -> pa.Schema:
        """The schema of every batch. It is known before the first."""
        return pa.schema(map(_arrow_field, self.layout))

    def write_arrow(self, records: pa.RecordBatch) -> None:
        """Called for each batch in turn. It may hold a single record, so do not make a row group of each."""
        raise NotImplementedError

    def write(self, batch: Batch) -> None:
        self._require_fields(batch, "columns")
        columns = [_typed(batch, field, arrow.type) for field, arrow in zip(self.layout, self.schema, strict=True)]
        self.write_arrow(pa.record_batch(columns, schema=self.schema))


def _arrow_field(field: Field) -> pa.Field:
    arrow = casts.arrow_type(field.type)
    padded = field.type and pa.types.is_decimal(arrow) and field.type.measures.least_scale < arrow.scale
    shown_scale = {SHOWN_SCALE: str(field.type.measures.least_scale)} if field.type and padded else None
    return pa.field(field.name, arrow, metadata=shown_scale)


def _typed(batch: Batch, field: Field, arrow: pa.DataType) -> Array:
    kind = kind_of(arrow)

    def converted_text(column: Column) -> Array:
        return pa.nulls(len(column), strings.STRING) if column.is_stored_as(arrow) else column.read_as(kind).present()

    values = batch.rows.convert(field.name, lambda column: column.typed(arrow))
    if values.null_count and not pa.types.is_string(arrow):
        text = batch.rows.convert(field.name, converted_text)
        if (index := pc.index(pc.and_(values.is_null(), text.is_valid()), True).as_py()) >= 0:
            error = batch.place(index, field.part).error(
                f"{shown(field.name)} {shown(text[index].as_py())} does not fit its column, "
                f"which is {field.type} ({arrow}).",
                say(
                    "Declare a type that holds every value, such as {--type:{}=text}. "
                    "A computed column takes its type after its name, as NAME:text=EXPRESSION.",
                    field.name,
                ),
            )
            raise UnfitValue.of(error, field.part)
    return values
