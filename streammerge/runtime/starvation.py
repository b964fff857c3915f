"""Which live inputs a run is waiting for while it cannot go on without them."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple
from weakref import WeakKeyDictionary, WeakSet

from streammerge.messages import say
from streammerge.runtime.channel import Channel

CHECK_THE_SENDER = "Check what writes to it."
_DECLARE_FIELDS = say(
    "Its fields are not known until it has a record. Check what writes to it, or declare them with {--names}."
)


class Wait(NamedTuple):
    seconds: float
    remedy: str | None  # None if it is a part of a split, whose reader is the one that waits


class Starvation:
    def __init__(self) -> None:
        self.inputs = WeakSet[Channel]()  # all that may have records waiting
        self._watched = WeakKeyDictionary[Channel, str | None]()  # with the remedy for a long wait
        self.behind = WeakSet[Channel]()  # these are awaited only while their operator holds records up for them
        self._unheard: dict[object, tuple[str, float]] = {}  # the name of each, and since when

    def watch(self, channel: Channel, remedy: str | None = CHECK_THE_SENDER) -> None:
        """From now on, waiting for this channel holds others up."""
        if channel.live:
            self._watched[channel] = remedy

    @contextmanager
    def awaiting(self, name: str) -> Iterator[None]:
        """For as long as the block takes, nothing can be done until this input has shown its fields."""
        self._unheard[wait := object()] = name, asyncio.get_running_loop().time()
        try:
            yield
        finally:
            del self._unheard[wait]

    def lasting(self, seconds: float) -> dict[str, Wait]:
        """By name, the inputs that have been waited for at least this long."""
        now = asyncio.get_running_loop().time()
        waits = {name: Wait(now - since, _DECLARE_FIELDS) for name, since in reversed(self._unheard.values())}
        for channel, remedy in self._watched.items():
            if channel.awaited_since is not None:
                waits[channel.name] = Wait(now - channel.awaited_since, remedy)
        return {name: waits[name] for name in sorted(waits) if waits[name].seconds >= seconds}

    def idle(self) -> list[str]:
        """The inputs that an operator is going on without."""
        return sorted(channel.name for channel in self._watched if channel.passed_over)
