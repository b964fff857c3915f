"""What an encoder does, and the two that a format from another package builds on."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import IO, Any, ClassVar, Generic, TypeVar

from streammerge.formats.output_quoting import OutputQuoting
from streammerge.formats.typed import schema_of, typed_columns
from streammerge.kernel.texts import Texts
from streammerge.messages import say
from streammerge.records.arrays.arrow import pa
from streammerge.records.arrays.chunks import decoded
from streammerge.records.batch import Batch
from streammerge.records.rows.object_rows import ObjectRows, as_record
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.layout import Layout
from streammerge.report.findings import Findings
from streammerge.structs import cached_property, dataclass

T = TypeVar("T")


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
    memory: int = 1 << 30  # the run's, of which it should hold only a small share
    threads: int = 1  # that it may keep busy
    findings: Callable[[], Sequence[Findings]] = list  # of the diffs and matches behind it, once they have ended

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


class SharingEncoder(Encoder, Generic[T]):
    """An encoder whose work on one batch does not depend on any other, so that several threads may share it."""

    def converted(self, batch: Batch) -> T:
        raise NotImplementedError

    def write_converted(self, converted: T) -> None:
        raise NotImplementedError

    def converts(self, rows: Rows) -> bool:
        """Whether every value has to be spelt or read anew, which takes several times as long as copying it."""
        raise NotImplementedError

    def write(self, batch: Batch) -> None:
        self.write_converted(self.converted(batch))


class LinesEncoder(SharingEncoder[Texts]):
    native: ClassVar[type[Rows]]  # whose lines are copied as they are

    def converts(self, rows: Rows) -> bool:
        return not any(isinstance(leaf, self.native) for leaf in rows.leaves())

    def write_converted(self, converted: Texts) -> None:
        self.out.write(converted.buffer().data)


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


class ArrowEncoder(SharingEncoder[Any]):
    """An encoder that is given Arrow record batches."""

    keeps_encodings: ClassVar[bool] = False  # a column may come as a dictionary, or otherwise not just as `schema` says

    @cached_property
    def schema(self) -> pa.Schema:
        """The schema of every batch. It is known before the first."""
        return schema_of(self.layout)

    def write_arrow(self, records: pa.RecordBatch) -> None:
        """Called for each batch in turn. It may hold a single record, so do not make a row group of each."""
        raise NotImplementedError

    def converted(self, batch: Batch) -> pa.RecordBatch:
        self._require_fields(batch, "columns")
        columns = typed_columns(batch, self.layout, self.schema)
        if self.keeps_encodings:
            return pa.record_batch(columns, self.schema.names)
        return pa.record_batch(list(map(decoded, columns)), schema=self.schema)

    def converts(self, rows: Rows) -> bool:
        return not any(isinstance(leaf, ObjectRows) for leaf in rows.leaves())

    def write_converted(self, converted: pa.RecordBatch) -> None:
        self.write_arrow(converted)
