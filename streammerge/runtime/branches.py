"""One feed for several readers, each of which gets every record.

The slowest reader sets the pace, unless it has stopped while another has room. It may then be waiting for what that
other would give, as when a merge reads an input and also its sort. So its branch spills, and no job can deadlock.
"""

from collections.abc import Sequence

from streammerge.runtime.channel import Channel, Overflow
from streammerge.runtime.feed import Feed, hear_from
from streammerge.runtime.run import Run
from streammerge.runtime.state import Scope


def branches(run: Run, feed: Feed, scopes: Sequence[Scope]) -> Sequence[Feed]:
    """A feed for each reader, whose queue is kept in that reader's scope."""
    siblings = feed.branches
    siblings += (_Branch(run, feed, scope.under(*feed.key)) for scope in scopes)
    feed.begin_reading()
    run.spawn(_deal(run, feed, [each.channel for each in siblings]), *(each.channel for each in siblings))
    return list(siblings)


async def _deal(run: Run, feed: Feed, channels: Sequence[Channel]) -> None:
    await hear_from(run, [feed], patience=0)
    while batch := await feed.channel.next():
        for channel in channels:
            channel.push(batch)
        for channel in channels:
            await channel.room()


class _Branch(Feed):
    def __init__(self, run: Run, trunk: Feed, scope: Scope) -> None:
        super().__init__(trunk.schema, run.channel_after(trunk.channel), [trunk])
        self._run, self._scope, self._siblings = run, scope, trunk.branches
        self.channel.overflow = Overflow(run.spool, run.compute, self._has_to_spill)
        scope.keep("queue", self.channel)
        self._seen_at = self._stuck_at = -1  # counts of the records that its reader had taken

    def _has_to_spill(self) -> bool:
        """Asked when it is full, and again every few hundredths of a second."""
        taken = self.channel.taken
        if all(each.channel.full for each in self._siblings):
            return False
        if self._run.is_still and (self._seen_at == taken or self.channel.has_spilled):
            self._stuck_at = taken
        self._seen_at = taken
        return self._stuck_at == taken

    def retire(self) -> None:
        self._scope.forget()
        self._siblings.remove(self)
        if not self._siblings:
            self.inputs[0].retire()
