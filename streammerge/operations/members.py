"""The step whose inputs may come and go while it runs, as the files of a followed glob do."""

import asyncio
from abc import abstractmethod
from collections.abc import Sequence

from streammerge.operations.inputs.input import StepInput
from streammerge.operations.step import B, Options, Step
from streammerge.records.origin import InputId
from streammerge.runtime.channel import Channel
from streammerge.runtime.feed import Feed
from streammerge.runtime.state import PartName


class StepOfMembers(Step[Options, B]):
    """Its `operate` calls `connect` for each of the first inputs, and at last `consume_to_the_end`."""

    def start(self) -> None:
        self.channels: list[Channel] = []  # what the operator reads
        self.names: dict[Channel, PartName] = {}  # of their inputs, in the state
        self._retired: list[InputId] = []
        self._tags: dict[int, int] = {}
        self._grown = asyncio.Event()
        self.scope.keep("order", self)
        self.run.spawn_beside(self.operate(), self.channel)

    @abstractmethod
    async def consume(self) -> None:
        """Read `channels` until they have all ended. It is called again if more come."""

    async def finish(self) -> None:
        """No more will."""
        self.check_at_end()

    def channel_of(self, input: StepInput) -> Channel:
        """Start any stage between an input and the operator."""
        return input.channel

    async def consume_to_the_end(self) -> None:
        while True:
            self._grown.clear()
            await self.consume()
            if not all(channel.done for channel in self.channels):
                continue
            if not self.follows_a_glob:
                await self.finish()
                return self.channel.end()
            await self._grown.wait()

    @property
    def follows_a_glob(self) -> bool:
        return any(schema.is_pattern for schema in self.schemas)

    def connect(self, input: StepInput) -> None:
        self.include(channel := self.channel_of(input), input.feed.key)
        is_of_a_glob = any(each.is_pattern and each.key == input.feed.key[:1] for each in self.schemas)
        if input.feed.schema.endless and is_of_a_glob:
            self.run.spawn(self._retire_when_done(input, channel))

    def include(self, channel: Channel, name: PartName) -> None:
        for other in self.channels if self.has_begun.is_set() else ():
            other.nudge()
        self.channels.append(channel)
        self.names[channel] = name
        self._grown.set()

    def admit(self, feed: Feed) -> None:
        self.inputs.append(feed)
        self.watch(feed)
        if self.has_begun.is_set():
            self.stages.append(input := self.stage(feed, len(self.stages)))
            self.connect(input)
            input.start()

    async def _retire_when_done(self, input: StepInput, channel: Channel) -> None:
        await channel.until_done()
        self.channels.remove(channel)
        del self.names[channel]
        self._tags = self.tags()
        self._retired += input.feed.origins()
        self.forget(input)
        input.feed.retire()

    def origins(self) -> list[InputId]:
        return [*self._retired, *super().origins()]

    def tags(self) -> dict[int, int]:
        """An input keeps its index when an earlier one has gone."""
        if not self._retired:
            return super().tags()
        newer = (origin for origin in super().origins() if origin.number not in self._tags)
        return {origin.number: len(self._tags) + n for n, origin in enumerate(newer)} | self._tags

    def snapshot(self) -> list[list[str]]:
        """The order of the inputs, which settles ties and turns. Those that came later are last."""
        return [list(feed.key) for feed in self.inputs]

    def restore(self, saved: Sequence[Sequence[str]]) -> None:
        places = {tuple(key): place for place, key in enumerate(saved)}
        self.inputs.sort(key=lambda feed: places.get(feed.key, len(places)))
