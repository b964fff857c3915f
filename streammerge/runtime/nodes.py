"""How a node of a plan runs: what it is given, and what it gives back."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple

from streammerge.errors import UsageError
from streammerge.plan.binding import BoundNode
from streammerge.plan.nodes import Node
from streammerge.plan.schema import Schema
from streammerge.plan.uses import Uses
from streammerge.report.findings import Findings
from streammerge.runtime.channel import Channel
from streammerge.runtime.counts import Counts
from streammerge.runtime.environment import Environment
from streammerge.runtime.feed import Feed
from streammerge.runtime.options import RunOptions
from streammerge.runtime.rejects import Rejects
from streammerge.runtime.run import Run
from streammerge.runtime.state import Scope
from streammerge.structs import dataclass


@dataclass(frozen=True)
class NodeContext:
    """What one node may use. It tells nothing of who reads the node."""

    env: Environment
    options: RunOptions
    state: Scope  # the whole of it; none for a node that does not resume
    counts: Counts
    rejects: Rejects
    uses: Callable[[], Uses]  # of its records, which may only save it work
    survey: Callable[[], Awaitable[None]]  # have every field of the inputs behind it typed by all their records

    @property
    def run(self) -> Run:
        return self.env.run


class Gap(NamedTuple):
    """Missing numbers."""

    first: int
    last: int
    of_one_value: bool = False  # the sequence has a count for each, and this is the one that has waited longest


class Running:
    """A node that has been started."""

    outputs: Sequence[Feed]

    def rebind(self, node: BoundNode) -> None:
        """An input's schema has widened. Raise `UsageError` if that makes what has been done wrong."""

    def admit(self, feed: Feed) -> None:
        """One more member has come. The plan has been bound with it."""
        raise NotImplementedError

    def expect(self, starting: Channel) -> None:
        """Another input is on its way, and this channel ends when it has been admitted."""
        raise UsageError("only a greedy merge can take another input.", "Use sm.merge_greedy.")

    def holdings(self) -> dict[str, Any]:
        """What it holds, for the status and the summary."""
        return {}

    def gap(self) -> Gap | None:
        """What it is waiting for, if it is a sequence."""
        return None

    def results(self) -> dict[str, Any]:
        """What it adds to its summary, as JSON values."""
        return {}

    def findings(self) -> Findings | None:
        """What it has to tell the reader of a report or a workbook. It may be asked at any time, and in any thread."""
        return None

    @property
    def written(self) -> int:
        return sum(feed.channel.pushed for feed in self.outputs)

    @property
    def has_taken_records(self) -> bool:
        return False


class Unchanged(Running):
    """A node that has nothing to do for the inputs that it has."""

    def __init__(self, feeds: Sequence[Feed]) -> None:
        self.outputs = feeds


@dataclass(frozen=True, eq=False, kw_only=True)
class WorkNode(Node):
    """A node that reads others."""

    def check(self, env: Environment, inputs: Sequence[Schema]) -> None:
        """Refuse what is wrong with the run as a whole. The inputs have been opened, and not yet read."""

    def start(self, context: NodeContext, node: BoundNode, feeds: Sequence[Feed]) -> Running:
        """Each of the inputs that it was bound with has a feed, unless it is a pattern."""
        raise NotImplementedError
