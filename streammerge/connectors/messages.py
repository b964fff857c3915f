"""The protocol of an input that is an ordered log of messages: a broker's stream or partition, or a journal."""

from dataclasses import replace
from typing import Any, Protocol

from streammerge.formats.options import InputOptions
from streammerge.runtime.environment import Environment
from streammerge.structs import dataclass

Cursor = Any  # plain JSON, as it is stored in checkpoints


@dataclass(frozen=True)
class InputContext:
    """What a connector's `source` is told of the run that it reads for."""

    env: Environment
    name: str
    options: InputOptions
    max_record_size: int
    resumed: bool = False  # the state has cursors for this input, so a log that has none is new
    folder: str = ""  # that a path is relative to


@dataclass(frozen=True, slots=True)
class Messages:
    """Each payload is one or more whole records in the input's format, which is JSON Lines unless it says so."""

    payloads: list[bytes]
    cursor: Cursor  # after the last of them


class MessageLog(Protocol):
    """One ordered input. Reading from a cursor gives the same messages in the same order every time.

    The run saves the cursor together with the records that it has yet to write, which makes it exactly once.
    """

    name: str  # the context's, with a suffix if the input has several logs; the same in every run

    async def seek(self, cursor: Cursor | None) -> Cursor:
        """Called once, first. Go to a saved cursor, or without one to where the settings say, and give that cursor."""

    async def read(self, size: int) -> Messages | None:
        """Wait for messages, and give up to about `size` bytes of them; None at the end.

        There may be none, if only the cursor has moved. Calls may be far apart, so fetch nothing without bound
        between them. The usual mistake is to go on changing a cursor that has been given: make a new one.
        """

    async def release(self, cursor: Cursor) -> None:
        """A checkpoint is past `cursor`, so what is before it will not be asked for again."""


def payload_options(input: InputOptions) -> InputOptions:
    """How to parse payloads, which are UTF-8 and have no rows to skip."""
    format = input.format or "jsonl"
    # Without a header, a detected separator would depend on which sender came first.
    usual = {"csv": ",", "tsv": "\t"}.get(format) if input.names else None
    quote = input.quote or '"'  # nor is that detected, as it would depend on where a stream was cut
    return replace(input, format=format, encoding="utf-8", skip_rows=0, delimiter=input.delimiter or usual, quote=quote)
