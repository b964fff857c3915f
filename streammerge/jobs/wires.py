"""The records on the wires of a running job. What one part has given, the next has received or has in its queue."""

from collections.abc import Callable, Iterator, Sequence

from streammerge.connectors.pump import Pump
from streammerge.jobs.summary import Summarizer
from streammerge.operations.step import StepNode
from streammerge.plan.nodes import Node
from streammerge.runtime.channel import Channel
from streammerge.runtime.counts import Counts
from streammerge.runtime.feed import Feed
from streammerge.wiring.wiring import Wiring


class Wires:
    """It holds for one instant."""

    def __init__(self, wiring: Wiring, summarizer: Summarizer, queues: Callable[[Channel], list[Channel]]) -> None:
        """`queues` gives a channel, and those between it and the operator that reads it."""
        self._wiring, self._queues = wiring, queues
        steps = (node for node in wiring.plan.nodes if isinstance(node, StepNode))
        self._results = {feed for node in steps for each in summarizer.results_of(node) for feed in each.outputs}

    def into_step(self, node: StepNode, index: int) -> dict[str, int]:
        feeds = self._wiring.feeds_of(node, index)
        ahead = sum(len(channel) for feed in feeds for channel in self._queues(feed.channel)[1:])
        taken = self._counts(node).flow[str(index)]
        return {"received": max(taken - ahead, 0), "queued": self._on_the_way_to(feeds) + ahead}

    def after_step(self, node: StepNode) -> dict[str, int]:
        """What its own selection has left out, and what either of the two has rejected."""
        selections = [
            each for each, _ in self._wiring.plan.readers[node] if each.place[:3] == ("selections", *node.place)
        ]
        return self._left_out([node, *selections])

    def into_output(self, index: int, pump: Pump) -> dict[str, int]:
        node = self._wiring.plan.outputs[index].node
        own = self._left_out([node] if node.place[:2] == ("selections", "outputs") else [])
        own["rejected"] += pump.sink.context.counts.events["rejected"]
        received = pump.written + pump.in_hand + own["filtered"] + own["rejected"]
        return own | {"received": received, "queued": self._on_the_way_to([pump.feed])}

    def _left_out(self, nodes: Sequence[Node]) -> dict[str, int]:
        counts = list(map(self._counts, nodes))
        return {
            "filtered": sum(each.flow["filtered"] for each in counts),
            "rejected": sum(each.events["rejected"] for each in counts),
        }

    def _counts(self, node: Node) -> Counts:
        return self._wiring.counts.get(node) or Counts()

    def _on_the_way_to(self, feeds: Sequence[Feed]) -> int:
        return sum(map(len, {channel for feed in feeds for channel in self._channels_up_to(feed)}))

    def _channels_up_to(self, feed: Feed) -> Iterator[Channel]:
        """From the step or the input that gives its records."""
        channel: Channel | None = feed.channel
        while channel:
            yield channel
            channel = channel.upstream
        if feed not in self._results:
            yield from (stage.channel for stage in getattr(feed, "stages", ()))  # of the merge of a glob's files
            for each in feed.inputs:
                yield from self._channels_up_to(each)
