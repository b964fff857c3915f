"""What brokers and journals have in common: an ordered log of messages with a cursor."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from streammerge.errors import ResourceError

Cursor = Any  # plain JSON, as it is stored in checkpoints


@dataclass(frozen=True, slots=True)
class Messages:
    payloads: list[bytes]
    cursor: Cursor  # after the last of them


class MessageLog(Protocol):
    """One ordered input. Reading from a cursor gives the same messages in the same order every time."""

    name: str

    async def seek(self, cursor: Cursor | None) -> Cursor:
        """Go to a saved cursor, or without one to where the options say. Gives the cursor that it is at."""

    async def read(self, size: int) -> Messages | None:
        """Wait for messages, and give up to about `size` bytes of them; None at the end.

        There may be none, if only the cursor has moved. Nothing is fetched without bound between calls,
        however long they are apart.
        """

    async def release(self, cursor: Cursor) -> None:
        """A checkpoint is past `cursor`, so what is before it will not be asked for again."""


class MessageSource(Protocol):
    def open(self, name: str) -> AbstractAsyncContextManager[Sequence[MessageLog]]:
        """Connect. Gives one log, or one for each partition of a topic."""


class TooLarge(ResourceError):
    """One of the payloads is more than the receiver takes in a message."""

    sent = 0  # how many of the first payloads were acknowledged, and need not be sent again


class MessageSender(Protocol):
    async def send(self, payloads: Sequence[bytes], keys: Sequence[bytes | None] | None) -> None:
        """Return once the receiver has acknowledged them all, in order, retrying through outages."""


class MessageTarget(Protocol):
    def open(self) -> AbstractAsyncContextManager[MessageSender]: ...
