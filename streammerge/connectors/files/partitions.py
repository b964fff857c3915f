"""The fields that a dataset keeps in the names of its folders, as in `sales/region=north/0.parquet`."""

import re
from collections.abc import Mapping
from dataclasses import replace
from urllib.parse import unquote

from streammerge.formats.parsed import Parsed
from streammerge.kernel.texts import Texts
from streammerge.options.urls import is_url
from streammerge.records.batch import beside
from streammerge.records.rows.stored_rows import StoredRows
from streammerge.records.rows.table_rows import TableRows
from streammerge.records.schema.column import Column
from streammerge.records.schema.layout import Field, loose

HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def partition_of(path: str, pattern: str) -> dict[str, str | None]:
    """Of the folders from the pattern's first wildcard on. Those before it only say where the dataset is."""
    if is_url(pattern):  # which may be a chain, as for an archive in a store
        path, pattern = path.partition("::")[0], pattern.partition("::")[0]
    parts = [part for part in pattern.split("/") if part]
    first = next((index for index, part in enumerate(parts) if re.search(r"[*?]|\[.+\]", part)), len(parts))
    folders = [part for part in path.split("/") if part][first:-1]
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder[1:])
    return {unquote(name): None if value in ("", HIVE_NULL) else unquote(value) for name, value in pairs}


def with_partition(parsed: Parsed, partition: Mapping[str, str | None]) -> Parsed:
    """The values are text, and are typed as CSV's cells are. A column of the file outranks a folder of its name."""
    if (layout := parsed.layout) and not layout.open:
        added = (Field(name) for name in partition if not layout.find(name))
        return replace(parsed, layout=replace(layout, fields=(*layout, *added)))
    if not (parsed.batch and isinstance(rows := parsed.batch.rows, TableRows | StoredRows)):
        return parsed
    taken = {loose(name) for name in rows.fields()}
    columns = {
        name: Column(Texts.repeat(value, len(rows)), "text")
        for name, value in partition.items()
        if loose(name) not in taken
    }
    return replace(
        parsed, batch=parsed.batch.with_rows(beside([rows, TableRows(columns, len(rows))]) if columns else rows)
    )
