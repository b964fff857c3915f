"""The watermark of an edge: how far its records have come in their order, and whether it is still waited for.

The sorted merge, the window and the time joins all go by this. An edge that has been silent for the idle timeout is
*idle*, and holds nothing up until it has records again.
"""

import asyncio
import math
from collections.abc import Sequence
from weakref import WeakKeyDictionary

from streammerge.records.batch import Batch
from streammerge.records.keys.keys import Keys
from streammerge.runtime.channel import Channel, any_ready
from streammerge.structs import cached_property, dataclass

_LAST_LOOK = 0.01  # seconds


@dataclass(eq=False)
class Watermark:
    """That of one edge, as its reader last saw it."""

    channel: Channel
    head: Batch | None  # the records that it has ready
    is_all: bool  # none will follow them
    patience: float  # the seconds for which it is still waited for, if it has no records

    @cached_property
    def keys(self) -> Keys:
        """Those of the head. A record that is out of order stays just behind the one before it."""
        assert self.head
        keys = self.head.keys
        return keys if keys.first_disorder() is None else keys.raised_to(keys.highest_so_far())

    @property
    def is_empty(self) -> bool:
        """It has no records now, but may have."""
        return not (self.head or self.is_all)

    @property
    def is_idle(self) -> bool:
        return self.is_empty and not self.patience

    @property
    def silence(self) -> float:
        """In seconds."""
        since = self.channel.silent_since
        return 0 if since is None else asyncio.get_running_loop().time() - since


class Watermarks:
    """Those of the edges that one operator reads.

    The last moments of a timeout are always spent waiting, even if it has passed meanwhile. Otherwise, after someone
    had blocked the event loop, an input would be idle before it could be read.
    """

    def __init__(self, idle_timeout: float | None) -> None:
        self.idle_timeout, self._now = idle_timeout, asyncio.get_running_loop().time
        self._stalled_since: float | None = None  # when records began to wait, if only timeouts have freed any since
        self._starts = WeakKeyDictionary[Channel, tuple[int, float]]()  # the count and the time at which each ran empty
        self._last_looks = WeakKeyDictionary[Channel, float]()

    async def look(self, channels: Sequence[Channel], most: int | None = None) -> list[Watermark]:
        """With up to `most` records of each. This waits for a file, which is never quiet, but not for a live input."""
        for channel in channels:
            if not channel.live:
                await channel.peek()
        heads = [await channel.peek() if channel.ready else None for channel in channels]
        marks = []
        for channel, head in zip(channels, heads, strict=True):
            head = head and head.slice(0, most)
            is_all = channel.all_shown(len(head or ()))
            marks.append(mark := Watermark(channel, head, is_all, 0 if head or is_all else self._patience(channel)))
            if mark.is_empty:
                channel.pass_over(mark.is_idle)
        return marks

    async def wait(self, marks: Sequence[Watermark], *, stalling: bool = False) -> None:
        """Until an empty edge has records or becomes idle. `stalling` says that other records wait for that."""
        awaited = [mark for mark in marks if mark.patience]
        if stalling and self._stalled_since is None:
            self._stalled_since = self._now()
        timeout = min(mark.patience for mark in awaited) if awaited and self.idle_timeout else None
        await any_ready([mark.channel for mark in marks if mark.is_empty], starving=bool(awaited), timeout=timeout)
        if not stalling or any(mark.channel.ready for mark in awaited):
            self._stalled_since = None

    def _patience(self, channel: Channel) -> float:
        if self.idle_timeout is None:
            return math.inf
        look = min(_LAST_LOOK, self.idle_timeout / 10)
        if (since := self._silent_since(channel)) is None:
            return self.idle_timeout - look
        due, now = since + self.idle_timeout - look, self._now()
        if now < due:
            return due - now
        if self._last_looks.get(channel, since) < due:
            self._last_looks[channel] = now
        return max(self._last_looks[channel] + look - now, 0)

    def _silent_since(self, channel: Channel) -> float | None:
        since = channel.silent_since
        if since is None or not channel.upstream:
            return since
        # Inputs that were silent through one stall do not each get a timeout of their own as they run empty.
        pushed, earliest = self._starts.get(channel, (None, since))
        if pushed != channel.pushed:
            earliest = since if self._stalled_since is None else min(since, self._stalled_since)
            self._starts[channel] = channel.pushed, earliest
        return max(channel.upstream.silent_since or 0, earliest)
