"""Parquet and Arrow."""

from streammerge.formats.format import Format

PARQUET = Format(
    "parquet",
    (".parquet", ".pq"),
    decoder=f"{__name__}.decoder:ParquetDecoder",
    encoder=f"{__name__}.encoder:ParquetEncoder",
    binary=True,
    columnar=True,
    seeks=True,
)
ARROW = Format(
    "arrow",
    (".arrow", ".arrows", ".feather", ".ipc"),
    decoder=f"{__name__}.decoder:IpcDecoder",
    encoder=f"{__name__}.encoder:IpcEncoder",
    binary=True,
    columnar=True,
)
