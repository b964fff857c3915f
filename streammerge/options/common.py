"""The options that every operation has: for its inputs, its outputs and the run as a whole."""

from collections.abc import Mapping
from dataclasses import dataclass

from streammerge.errors import UsageError, shown
from streammerge.options import values
from streammerge.options.declare import option
from streammerge.options.urls import is_url
from streammerge.records.types import Type

INPUT_FORMATS = ("csv", "tsv", "jsonl", "json", "parquet", "arrow", "log")
OUTPUT_FORMATS = (*INPUT_FORMATS, "table")
_ALIASES = {"ndjson": "jsonl"}


@dataclass(frozen=True, eq=False)
class InputOptions:
    format: str | None = option(
        None,
        values.choice(*INPUT_FORMATS, aliases=_ALIASES),
        "The format. Default: by extension, else JSON if the data starts with { or [, else CSV.",
        flag="--from",
    )
    delimiter: str | None = option(None, values.DELIMITER, "The CSV separator. Default: as in the header.")
    encoding: str = option("utf-8", values.ENCODING, "The text encoding. Default: UTF-8.")
    skip_rows: int = option(0, values.integer(0), "Skip this many physical lines before the header.")
    names: tuple[str, ...] = option((), values.NAMES, "The field names, for data with no header line.")
    rename: Mapping[str, str] = option({}, values.RENAMES, "Rename a field.")
    types: Mapping[str, Type] = option({}, values.TYPES, "Declare a field's type.", flag="--type")
    timezone: str = option("UTC", values.ZONE, "The zone of times that carry none. Default: UTC.")
    time_format: str | None = option(None, values.TEXT, "The strptime format that starts each log entry.")
    follow: bool = option(False, values.SWITCH, "Keep reading files as they grow and rotate.")

    def __post_init__(self) -> None:
        if repeated := [name for name in self.names if self.names.count(name) > 1]:
            raise UsageError(f"--names gives {shown(repeated[0])} twice.", "Give each field its own name.")


@dataclass(frozen=True)
class OutputOptions:
    format: str | None = option(
        None,
        values.choice(*OUTPUT_FORMATS, aliases=_ALIASES),
        "The format. Default: by the output's extension, else the first input's.",
        flag="--to",
    )
    delimiter: str | None = option(None, values.DELIMITER, "The CSV separator to write.", flag="--output-delimiter")
    append: bool = option(False, values.SWITCH, "With --follow, add to an output file that has data.")


@dataclass(frozen=True)
class RunOptions:
    summary: str | None = option(None, values.PATH, "Write the counts of the run to this file, as JSON.")
    rejects: str | None = option(None, values.PATH, "Write bad records to this file as JSON Lines, and go on.")
    max_rejects: int | None = option(
        None, values.integer(0), "Fail past this many bad records. Default: unlimited, but 0 in diff and join."
    )
    memory: int | None = option(
        None, values.SIZE, "Memory for buffers. Default: 1G, or half the container's limit if that is less."
    )
    temp_dir: str | None = option(None, values.PATH, "Where to spill. Default: the system's temporary folder.")
    max_spool: int | None = option(None, values.SIZE, "The most to spill to disk. Default: half the free space.")
    max_record_size: int = option(64 << 20, values.SIZE, "Refuse a longer record. Default: 64M.")
    cluster: str | None = option(
        None,
        values.CLUSTER,
        "Sort, diff, join or merge sorted files on Dask: a scheduler's address, or local:N for N workers here.",
    )

    def __post_init__(self) -> None:
        if self.temp_dir and is_url(self.temp_dir) and not self.cluster:
            raise UsageError("--temp-dir can be a URL only with --cluster.", "Give a folder on this machine.")
