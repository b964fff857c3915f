"""The feed: one edge of a plan while it runs."""

import asyncio
import math
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from itertools import chain

from streammerge.plan.description import Description, Pace
from streammerge.plan.schema import Schema
from streammerge.records.batch import Batch
from streammerge.records.origin import InputId
from streammerge.runtime.channel import Channel, any_news
from streammerge.runtime.run import Run
from streammerge.runtime.state import PartName

BRIEFLY = 1.0  # seconds for which a silent input is waited for by a step that can do without it
_LOOK = 0.05  # seconds between looks at an input that is past its time, but is in the middle of a record


class Feed:
    """A channel, and the schema of the records in it. Whatever fills the channel may subclass this.

    The schema only widens, and does so before the first record that needs it comes.
    """

    deferred = False  # it is one of too many files to read side by side, so it has no records until `begin_reading`

    def __init__(self, schema: Schema, channel: Channel, inputs: Sequence["Feed"] = ()) -> None:
        self.schema, self.channel = schema, channel
        self.inputs = list(inputs)
        self.branches: list[Feed] = []  # if several read it

    @property
    def name(self) -> str:
        return self.schema.name

    @property
    def key(self) -> PartName:
        return self.schema.key

    def widen(self, schema: Schema) -> None:
        """The plan has been bound again."""
        self.schema = schema
        self.channel.nudge()
        for branch in self.branches:
            branch.widen(schema)

    def in_layout(self, batch: Batch) -> Batch:
        """Records from the channel, with the names and types that the schema gives them."""
        return batch.with_rows(batch.rows.shaped(self.schema.shape)) if self.schema.shape else batch

    def origins(self) -> list[InputId]:
        """The inputs that its records' places may name."""
        return [origin for feed in self.inputs for origin in feed.origins()]

    def tags(self) -> dict[int, int]:
        """By the number of each of its `origins`, the index of the input that those records come through."""
        return {origin.number: index for index, feed in enumerate(self.inputs) for origin in feed.origins()}

    def begin_reading(self) -> None:
        """A `deferred` feed's turn has come."""

    def unconsumed(self) -> Iterable[Batch]:
        """Every record that has been read from its inputs and not taken from it, oldest first."""
        return self.channel.remaining()

    def retire(self) -> None:
        """It is a file of a followed glob, and its last record has gone through its reader."""


async def hear_from(run: Run, feeds: Sequence[Feed], patience: float | None = None, *, records: bool = False) -> None:
    """Wait until the inputs behind these feeds have shown their fields, or with `records` their first records.

    An input is no longer waited for after `patience` seconds, or once a step on the way has gone on without it. But
    that is never so for one that is `awaited`. `feeds` may grow meanwhile.
    """

    def unheard(feed: Feed) -> list[Description]:
        if feed.channel.error and not len(feed.channel):
            raise feed.channel.error
        needs_one = records and not feed.schema.has_records
        quiet = [each for each in feed.schema.sources if each.silent or (needs_one and not each.complete)]
        if feed.channel.ready or (now() >= deadline and feed.channel.silent_since is not None):
            return [each for each in quiet if each.awaited and each.silent]
        return quiet

    now = asyncio.get_running_loop().time
    deadline = math.inf if patience is None else now() + patience
    while waits := {feed.channel: found for feed in feeds if (found := unheard(feed))}:
        await await_inputs(run, list(waits), chain.from_iterable(waits.values()), max(deadline - now(), _LOOK))


async def await_inputs(run: Run, channels: Sequence[Channel], inputs: Iterable[Description], timeout: float) -> None:
    """Wait for news of these channels. Meanwhile the inputs hold the run up, so other pipes may spill."""
    with ExitStack() as stack:
        for input in inputs:
            if input.pace > Pace.STORED:
                stack.enter_context(run.starvation.awaiting(input.id.name))
        await any_news(channels, None if timeout == math.inf else timeout)
