"""A branch of a running split as the input of another run."""

from collections.abc import Callable
from dataclasses import replace

from streammerge.connectors.python.one_shot import claim
from streammerge.records.batch import Batch
from streammerge.records.origin import Span
from streammerge.runtime.counters import InputCounts
from streammerge.runtime.feed import Feed, Requirements
from streammerge.runtime.run import Run
from streammerge.structs import dataclass


@dataclass(frozen=True)
class BranchPlan:
    branch: Feed
    unread: Callable[[], Batch | None]  # takes back what the branch's own reader has not given out

    async def start(self, run: Run, requirements: Requirements) -> list[Feed]:
        claim(run, self.branch, "a branch of a split")
        counts = run.add_input(self.branch.name, "record", requirements.options)
        channel = run.channel(counts.id.name, requirements.buffer, live=True)
        # Branches have one writer, so a merge of them must spill one while it waits for another.
        feed = Feed(
            counts.id.key, channel, replace(self.branch.traits, spills=True, forgiving=False), self.branch.formats
        )
        feed.id = counts.id
        run.spawn(self._forward(feed, counts), channel)
        return [feed]

    async def _forward(self, feed: Feed, counts: InputCounts) -> None:
        while True:
            batch = self.unread() or await self.branch.channel.next()
            if self.branch.layout and not feed.layout:
                feed.declare(self.branch.layout)
            if not batch:
                return
            numbers = range(counts.read + 1, counts.read + 1 + len(batch))
            counts.read += len(batch)
            await feed.channel.put(Batch(batch.rows, Span(counts.id, numbers)))
