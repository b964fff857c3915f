"""Compressed text, as file objects."""

import bz2
import gzip
from typing import IO, Any

import pyarrow as pa


def decompressed(source: Any, compression: str | None) -> IO[bytes]:
    stream: IO[bytes] = pa.CompressedInputStream(source, compression) if compression else source
    return stream


def compressed(target: Any, compression: str | None) -> Any:
    # Arrow's gzip and bzip2 streams have no level to choose, and its gzip level is the slowest.
    if compression == "gzip":
        return gzip.GzipFile("", "wb", 6, target, mtime=0)
    if compression == "bz2":
        return bz2.BZ2File(target, "wb")
    return pa.CompressedOutputStream(target, compression) if compression else target
