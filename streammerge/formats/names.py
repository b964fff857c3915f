"""The formats by name, and which format and compression a file name stands for."""

import os
import re
from itertools import chain

from streammerge.formats.format import Format
from streammerge.options.registry import Registry

FORMATS = Registry[Format](
    "streammerge.formats",
    {
        "csv": "streammerge.formats.csv:CSV",
        "tsv": "streammerge.formats.csv:TSV",
        "jsonl": "streammerge.formats.json:JSONL",
        "json": "streammerge.formats.json:JSON",
        "parquet": "streammerge.formats.columnar:PARQUET",
        "arrow": "streammerge.formats.columnar:ARROW",
        "log": "streammerge.formats.log:LOG",
        "xlsx": "streammerge.formats.workbook:XLSX",
        "table": "streammerge.formats.table:TABLE",
        "rows": "streammerge.formats.format:ROWS",
    },
)
_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".bz2": "bz2"}
_LOG_NAME = r"(?:\.log|(?:^|/)(?:syslog|catalina\.out)|(?:access|error)_log)(?:[-._][0-9][-._:0-9tz]*|\.old|\.bak)?$"
_UNWRITABLE = {
    *("xlsm", "xlsb", "xls", "ods", "numbers"),
    *("db", "db3", "sqlite", "sqlite3", "duckdb", "mdb", "accdb", "dbf", "sql"),
    *("html", "htm", "xhtml", "xml", "md", "markdown", "rst", "tex", "pdf", "rtf", "doc", "docx", "odt", "pptx"),
    *("yaml", "yml", "toml", "avro", "orc", "h5", "hdf5", "pkl", "pickle", "npy", "npz", "msgpack", "bson"),
    *("sav", "dta", "sas7bdat", "rds", "png", "jpg", "jpeg", "gif", "svg"),
    *("zip", "tar", "tgz", "xz", "lzma", "lz4", "7z", "rar", "br"),
}


def compression_of(path: str) -> str | None:
    return _COMPRESSIONS.get(os.path.splitext(path.lower())[1])


def from_name(path: str) -> tuple[str | None, str | None]:
    """The format and the compression. A rotated log, such as app.log-20240301, is still a log."""
    stem, extension = os.path.splitext(path.lower())
    if compression := compression_of(path):
        stem, extension = os.path.splitext(stem)
    if re.search(_LOG_NAME, stem + extension):
        extension = ".log"
    # Ours come first, so that the slow search for installed formats is made only if none of them fits.
    names = chain(FORMATS.own, FORMATS) if extension else ()
    return next((name for name in names if extension in FORMATS[name].extensions), None), compression


def names_another_format(path: str) -> bool:
    stem, extension = os.path.splitext(path.lower())
    if extension in _COMPRESSIONS:
        extension = os.path.splitext(stem)[1]
    return extension[1:] in _UNWRITABLE
