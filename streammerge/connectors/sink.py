"""The sink: it encodes the records of a channel and writes them to a target."""

import os
from collections.abc import Sequence
from functools import partial

from streammerge.connectors.targets import Target
from streammerge.errors import UsageError, shown
from streammerge.formats.names import BINARY_FORMATS, from_name, names_another_format
from streammerge.formats.output import Encoding
from streammerge.options.common import OUTPUT_FORMATS, OutputOptions
from streammerge.records.layout import Layout
from streammerge.runtime.channel import any_ready
from streammerge.runtime.feed import Feed, Later
from streammerge.runtime.run import Run

_QUIET = 0.1


def named_format(path: str, options: OutputOptions) -> str | None:
    """The format that `--to` or the output's name gives."""
    by_name, compression = from_name(path)
    format = options.format or by_name
    if format is None and names_another_format(path):
        raise UsageError(f"the format of {shown(path)} cannot be written.", f"The formats are {', '.join(OUTPUT_FORMATS)}.")
    if compression and format in BINARY_FORMATS:
        raise UsageError(f"{shown(path)}: only text formats can be compressed this way.", "Drop the last extension.")
    if options.delimiter and format not in (None, "csv", "tsv"):
        raise UsageError(f"--output-delimiter needs CSV output, not {format}.", "Add --to csv.")
    return format or ("csv" if options.delimiter else None)


async def inherited_format(formats: Sequence[Later[str | None]]) -> str:
    """That of the first input that has one."""
    for index, later in enumerate(formats):
        if format := await later.get():
            if format == "log" and {await other.get() for other in formats[index:]} - {"log", None}:
                return "jsonl"  # log text cannot hold the other inputs' fields
            return "csv" if format in BINARY_FORMATS else format
    return "csv"


async def write_feed(run: Run, feed: Feed, target: Target, format: str, options: OutputOptions) -> None:
    """Write every record, and finish the target. Committing it is left to the caller."""
    channel = feed.channel
    while feed.layout is None and not channel.ready:
        await any_ready([channel])
    if not len(channel) and channel.error:
        raise channel.error
    encoding = Encoding(
        format,
        feed.layout or Layout(),
        compression=from_name(target.name)[1],
        delimiter=options.delimiter,
        seekable=target.seekable,
        colour=target.terminal and not os.environ.get("NO_COLOR"),
    )
    await target.write(encoding.begin())
    while batch := await channel.next():
        await target.write(await run.compute(partial(encoding.encode, batch), batch.nbytes))
        run.counters.written += len(batch)
        del batch
        if channel.live and not target.seekable:
            await any_ready([channel], timeout=_QUIET)
            if not channel.ready:
                await target.write(await run.compute(encoding.flush, 0))
    await target.write(await run.compute(encoding.finish, None if format in BINARY_FORMATS else 0))
    await target.finish()
