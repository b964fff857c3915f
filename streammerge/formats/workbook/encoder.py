"""Batches to a workbook with one sheet of records."""

from streammerge.formats.encoder import Encoder
from streammerge.formats.workbook.book import Book, refuse_too_wide
from streammerge.records.batch import Batch


class WorkbookEncoder(Encoder):
    def __post_init__(self) -> None:
        refuse_too_wide(self.layout)
        self._book = Book(self.out)

    def write(self, batch: Batch) -> None:
        self._require_fields(batch, "a sheet")
        self._book.sheet("Sheet1", self.layout).write(batch)

    def finish(self) -> None:
        self._book.sheet("Sheet1", self.layout)
        self._book.finish(self.findings())

    def discard(self) -> None:
        self._book.discard()
