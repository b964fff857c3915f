"""Refusing an output's path: a `{name}` that means nothing, or a file there that must not be written over."""

from typing import IO

from streammerge.errors import UsageError, shown
from streammerge.formats.compression import decompressed
from streammerge.formats.names import FORMATS, from_name
from streammerge.formats.options import OutputOptions
from streammerge.formats.signatures import SIGNATURE_SIZE, compression_of, foreign_kind
from streammerge.options.urls import public
from streammerge.records.arrays.arrow import pa
from streammerge.runtime.places import NUMBER_MARK, field_marks


def refuse_unfilled_marks(path: str) -> None:
    """For a file that is not routed by a field."""
    for name in field_marks(path):
        remedy = f"Leave it out. {NUMBER_MARK} is the part's number in a split or a rolled output."
        raise UsageError(f"{shown(f'{{{name}}}')} means nothing in the output {shown(public(path), 400)}.", remedy)


def refuse_foreign(file: IO[bytes], path: str, options: OutputOptions) -> None:
    """`file` is what is at the output's path now. It is judged by its content, since a name proves nothing."""
    start = file.read(SIGNATURE_SIZE)
    if compression := compression_of(start):
        file.seek(0)
        try:
            start = decompressed(file, compression).read(SIGNATURE_SIZE)
        except (OSError, pa.ArrowException):  # as a run that was killed leaves it
            return
    format = options.format or from_name(public(path))[0]
    if format == "xlsx" and start.startswith(b"PK"):
        from streammerge.formats.workbook.package import has_only_our_sheets, sheets_in

        if len(sheets := sheets_in(file)) == 1 or has_only_our_sheets(file):
            return
        if sheets:
            problem = f"the output {shown(public(path), 400)} has {len(sheets)} sheets, which would be lost."
            raise UsageError(problem, "Write to another file, or remove this one first.")
    # What another package's format looks like is not known.
    if kind := foreign_kind(start, may_be_binary=format is not None and format not in FORMATS.own):
        raise UsageError(
            f"the output {shown(public(path), 400)} is {kind}, which streammerge does not write.",
            "Write to another file, or remove this one first.",
        )
