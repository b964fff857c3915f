"""The keys of file inputs and outputs."""

import glob
import os
import re
from contextlib import suppress
from typing import Any

from streammerge.connectors.connector import InputSettings, InputSpec, OutputSettings
from streammerge.connectors.files.file_bytes import is_glob, matches
from streammerge.errors import UsageError, shown
from streammerge.formats.names import FORMATS, from_name, names_another_format
from streammerge.formats.options import OutputOptions, formats_with
from streammerge.messages import say
from streammerge.options import values
from streammerge.options.declare import option
from streammerge.options.tables import SQLITE_EXTENSIONS
from streammerge.options.urls import is_url, public
from streammerge.options.values import locate_path
from streammerge.runtime.places import NUMBER_MARK, Places
from streammerge.structs import dataclass

_SHEET = re.compile(r"(?is)(.*?\.(?:xls[xmb]?|ods))#([^/]+)")
_ENVELOPE = re.compile(r"(?is)(-|https?://[^#]+|.*?\.(?:json|jsonl|ndjson)(?:\.\w+)?)#([^/]+)")


@dataclass(frozen=True)
class Roll:
    """When a part is complete."""

    size: int | None = None
    seconds: float | None = None
    records: int | None = None


def _roll(value: Any) -> Roll:
    # 5m is minutes and 5M is megabytes.
    if isinstance(value, str) and re.search(r"[0-9.] *(?:ms|s|m|min|h|d)$", value):
        return Roll(seconds=values.DURATION.read(value))
    return Roll(size=values.SIZE.read(value))


@dataclass(frozen=True, kw_only=True)
class FileInput(InputSettings):
    formats = None
    live = False

    path: str = option("", values.LOCATION, "A file, a glob or a URL.", fixed=True)
    sheet: str | None = None  # of a workbook that is a set of tables

    def __post_init__(self) -> None:
        if not self.path:
            raise UsageError("a file input has no path.", 'Add path = "...".')

    @property
    def default_name(self) -> str:
        return public(self.path)

    @property
    def ends(self) -> bool:
        return True

    def file_and_sheet(self, folder: str) -> tuple[str, str | None]:
        """In JSON, what follows the # is the path to the records."""
        found = _SHEET.fullmatch(self.path) or _ENVELOPE.fullmatch(self.path)
        if found and not os.path.lexists(locate_path(self.path, folder)):
            return found[1], found[2]
        return self.path, self.sheet

    def path_in(self, folder: str) -> str:
        path = locate_path(own := self.file_and_sheet(folder)[0], folder)
        return locate_path(own, glob.escape(folder)) if is_glob(path) and is_glob(own) else path

    def fingerprint(self, spec: InputSpec, places: Places) -> dict[str, Any]:
        """The size and time of each file, unless it is followed."""
        if spec.options.follow or is_url(pattern := self.path_in(spec.folder)):
            return {}
        paths = (path for path in (matches(pattern) if is_glob(pattern) else [pattern]) if os.path.exists(path))
        found = {name_in(spec.folder, path): os.stat(path) for path in paths if not places.output_at(path)}
        return {name: [status.st_size, status.st_mtime_ns] for name, status in found.items()}

    def version(self, spec: InputSpec, places: Places) -> object:
        with suppress(OSError):  # a file may go at any moment
            return None if is_url(self.path) else self.fingerprint(spec, places)
        return {}


@dataclass(frozen=True, kw_only=True)
class FileOutput(OutputSettings):
    formats = None

    path: str = option(
        "",
        values.LOCATION,
        "A file. With roll, or in a split, {n} stands for the part's number.",
        short="-o",
        fixed=True,
    )
    roll: Roll | None = option(
        None,
        values.Value("SIZE|TIME", "a size such as 100M, or a time such as 1h", _roll, values.SIZE.schema),
        "Write parts of this size or age, each of which appears when it is complete.",
    )

    def __post_init__(self) -> None:
        if not self.path:
            raise UsageError("a file output has no path.", 'Add path = "...".')
        if self.roll and NUMBER_MARK not in self.path:
            raise UsageError("roll needs {n} in the path.", 'Write it as path = "part-{n}.jsonl".')
        if self.roll and not self.roll.records and is_url(self.path):
            raise UsageError(
                f"{public(self.path)}: only local files can be rolled.", "Roll into a folder, and upload from there."
            )

    @property
    def default_name(self) -> str:
        return public(self.path)

    def format(self, options: OutputOptions) -> str | None:
        return named_format(self.path, options)

    def path_in(self, folder: str) -> str:
        return locate_path(self.path, folder)

    def can_continue(self, options: OutputOptions) -> bool:
        return not is_url(self.path) and bool(self.roll or FORMATS[self.format(options) or "csv"].appendable)

    def can_start_over(self, folder: str) -> bool:
        return not self.roll and os.path.isfile(self.path_in(folder))


def name_in(folder: str, path: str) -> str:
    return path.removeprefix(os.path.join(folder, ""))


def named_format(path: str, options: OutputOptions) -> str | None:
    """The format that `--to` or the output's name gives."""
    by_name, compression = from_name(path := public(path))
    format = options.format or by_name
    if _SHEET.fullmatch(path):
        raise UsageError(
            f"{shown(path)}: a workbook is written whole, so it takes no sheet's name.", "Leave out the # and the name."
        )
    if not options.format and names_another_format(path):
        formats = ", ".join(formats_with("encoder"))
        remedy = say("Change its extension, or to keep the name, add {--to:csv}. The formats are {}.", formats)
        if path.lower().endswith(SQLITE_EXTENSIONS):
            remedy = say("Name a table, as in {}#orders. For a text file with this name, add {--to:csv}.", shown(path))
        raise UsageError(f"the format of {shown(path)} cannot be written.", remedy)
    if compression and format and FORMATS[format].binary:
        raise UsageError(f"{shown(path)}: only text formats can be compressed this way.", "Drop the last extension.")
    if options.delimiter and format not in (None, "csv", "tsv"):
        raise UsageError(say("{--output-delimiter} needs CSV output, not {}.", format), say("Add {--to:csv}."))
    if options.quote and format not in (None, "csv", "tsv"):
        raise UsageError(say("{--output-quote} needs CSV or TSV output, not {}.", format), say("Add {--to:tsv}."))
    return format or ("csv" if options.delimiter else None)
