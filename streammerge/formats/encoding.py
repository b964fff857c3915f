"""Batches to the bytes of one output file, in any format and compression."""

import io
from collections.abc import Callable, Sequence
from typing import Any

from streammerge.formats.compression import compressed
from streammerge.formats.encoder import DictEncoder, Encoder, SharingEncoder
from streammerge.formats.names import FORMATS
from streammerge.formats.output_quoting import OutputQuoting
from streammerge.records.batch import Batch
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.layout import Layout
from streammerge.report.findings import Findings

Chunks = list[Any]  # bytes-like
_MOST_CELLS = 1 << 20


class _Collector(io.RawIOBase):
    """A file object that keeps what is written to it, without a copy."""

    def __init__(self) -> None:
        self.chunks: Chunks = []
        self._written = 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        if size := len(data):
            # Our own encoders give views of immutable memory. Arrow's writers reuse their buffers.
            self.chunks.append(data if isinstance(data, bytes | memoryview) else bytes(data))
        self._written += size
        return size

    def tell(self) -> int:
        return self._written

    def close(self) -> None:
        """Writers close their file when they like; the last chunks are still to be collected."""


class Encoding:
    """Each method gives the bytes to write next."""

    def __init__(
        self,
        format: str,
        layout: Layout,
        *,
        compression: str | None = None,
        delimiter: str | None = None,
        seekable: bool = True,
        colour: bool = False,
        quoting: OutputQuoting | None = None,
        memory: int = 1 << 30,
        threads: int = 1,
        findings: Callable[[], Sequence[Findings]] = list,
    ) -> None:
        # Sparse records in a wide layout take far more memory written than they did read.
        self.most_records = _MOST_CELLS // max(len(layout.fields), 1)  # to encode at once
        self._collector = _Collector()
        self._out = compressed(self._collector, compression)
        make = FORMATS[format].load("encoder")
        # It writes record by record, and a batch that fails is given to it again without the bad one.
        self._held = _Collector() if isinstance(make, type) and issubclass(make, DictEncoder) else None
        self._encoder: Encoder = make(
            self._held or self._out, layout, delimiter, seekable, colour, quoting or OutputQuoting(), memory, threads
        )
        self._encoder.findings = findings

    def begin(self) -> Chunks:
        self._encoder.begin()
        return self._collect()

    def encode(self, batch: Batch) -> Chunks:
        try:
            if batch:
                self._encoder.write(batch)
        except Exception:
            if self._held:
                self._held.chunks.clear()
            raise
        return self._collect()

    def conversion(self, rows: Rows) -> Callable[[Batch], Any] | None:
        """What several threads can do to parts of a batch in the place of `encode`, if that is worth it."""
        encoder = self._encoder
        return encoder.converted if isinstance(encoder, SharingEncoder) and encoder.converts(rows) else None

    def encode_converted(self, parts: Sequence[Any]) -> Chunks:
        assert isinstance(self._encoder, SharingEncoder)
        for converted in parts:
            self._encoder.write_converted(converted)
        return self._collect()

    def flush(self) -> Chunks:
        self._encoder.release()
        self._pass_held()
        self._out.flush()
        return self._collect()

    def finish(self) -> Chunks:
        self._encoder.finish()
        self._pass_held()
        self._out.close()
        return self._collect()

    def discard(self) -> None:
        self._encoder.discard()

    def _pass_held(self) -> None:
        if self._held and self._held.chunks:
            self._out.write(b"".join(self._held.chunks))
            self._held.chunks.clear()

    def _collect(self) -> Chunks:
        self._pass_held()
        chunks, self._collector.chunks = self._collector.chunks, []
        return chunks
