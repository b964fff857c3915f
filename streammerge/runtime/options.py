"""The options of a run as a whole."""

from streammerge.errors import UsageError
from streammerge.formats.names import compression_of
from streammerge.messages import say
from streammerge.options import values
from streammerge.options.declare import Options, option
from streammerge.options.urls import is_url
from streammerge.structs import dataclass


@dataclass(frozen=True)
class RunOptions(Options):
    summary: str | None = option(None, values.PATH, "Write the counts of the run to this file, as JSON.")
    rejects: str | None = option(None, values.PATH, "Write bad records to this file as JSON Lines, and go on.")
    max_rejects: int | None = option(
        None,
        values.integer(0),
        "Fail past this many bad records. Default: unlimited, but 0 in diff, join, match and group.",
    )
    memory: int | None = option(
        None, values.SIZE, "Memory for buffers. Default: 1G, or half the container's limit if that is less."
    )
    temp_dir: str | None = option(None, values.PATH, "Where to spill. Default: the system's temporary folder.")
    max_spool: int | None = option(None, values.SIZE, "The most to spill to disk. Default: half the free space.")
    max_record_size: int = option(64 << 20, values.SIZE, "Refuse a longer record. Default: 64M.")
    max_future: float = option(
        86_400.0, values.DURATION, "Reject a network record whose time key is this far ahead of the clock. Default: 1d."
    )
    max_jump: int = option(
        10**9,
        values.integer(1),
        "Reject a network record whose sequence number is this far ahead. Default: 1000000000.",
    )
    cluster: str | None = option(
        None,
        values.CLUSTER,
        "Sort, diff, join or merge sorted files on Dask: a scheduler's address, or local:N for N workers here.",
    )

    def __post_init__(self) -> None:
        if self.rejects == "-":
            raise UsageError(say("{--rejects} cannot be standard output."), "Give the name of a file.")
        if self.rejects and compression_of(self.rejects):
            raise UsageError(say("{--rejects} cannot be compressed."), "Give a name such as rejects.jsonl.")
        if self.temp_dir and is_url(self.temp_dir) and not self.cluster:
            raise UsageError(say("{--temp-dir} can be a URL only with {--cluster}."), "Give a folder on this machine.")
