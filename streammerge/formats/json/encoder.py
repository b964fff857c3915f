"""Batches to JSON Lines and JSON."""

from streammerge.formats.encoder import Encoder, LinesEncoder
from streammerge.kernel.texts import Texts, joined
from streammerge.records.batch import Batch
from streammerge.records.rows.json_rows import JsonRows


class JsonLinesEncoder(LinesEncoder):
    native = JsonRows

    def converted(self, batch: Batch) -> Texts:
        return batch.rows.json().packed()


class JsonEncoder(Encoder):
    _started = False

    def write(self, batch: Batch) -> None:
        self.out.write(b",\n" if self._started else b"[\n")
        self._started = True
        self.out.write(joined(batch.rows.json().cut(0, 1), ",\n").buffer()[:-2].data)

    def finish(self) -> None:
        self.out.write(b"\n]\n" if self._started else b"[]\n")
