"""What the engine needs of an input, and of the node that opens it."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from streammerge.plan.description import Description
from streammerge.plan.nodes import Node
from streammerge.records.batch import Batch
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.layout import Layout
from streammerge.runtime.channel import Channel
from streammerge.runtime.environment import Environment
from streammerge.runtime.feed import Feed
from streammerge.runtime.nodes import NodeContext
from streammerge.runtime.obstacles import Obstacles
from streammerge.runtime.state import PartName
from streammerge.structs import dataclass

if TYPE_CHECKING:
    from streammerge.records.survey import Survey


@dataclass(frozen=True)
class Urgency:
    """How soon an input's records are of use. It decides how long to wait for more of them, and nothing else."""

    streamed: bool  # some can reach an output before the input has ended
    watched: bool  # and someone may see them there, or a timeout depends on them
    can_wait: bool  # some output has no use for any until the input has ended


@dataclass(frozen=True)
class ReadContext(NodeContext):
    place: PartName  # a key that no other node has
    urgency: Callable[[], Urgency]  # known once the run has begun
    patience: float | None  # how long its reader would wait for another input; None for as long as it takes
    buffer: int  # how many Python objects to read ahead
    behind: Sequence[Description]  # if its records are made from those of other inputs
    admit: Callable[["Input"], None]  # takes a member that comes later


class Input:
    """One file, log of messages, query or iterable as it is read. It puts raw records into its channel."""

    deferred = False  # it is one of too many files to read side by side, so it has no records until `begin_reading`
    has_writer = False  # that must not be kept waiting, as it may be writing another input too
    is_examined = True  # else it is described by what it declares
    unquoted = False  # it is read without quoting, as far as it has shown

    def __init__(self, declared: Description, channel: Channel) -> None:
        """`declared` is what is known of it before it has been read."""
        self.id, self.channel = declared.id, channel
        self.layout: Layout | None = None  # of its header or schema, once it has shown one
        self.obstacles = Obstacles()
        self._declared = declared

    @property
    def name(self) -> str:
        return self.id.name

    def declared(self) -> Description:
        """What it says of itself, apart from its layout and its records."""
        return self._declared

    def declare(self, layout: Layout) -> None:
        self.layout = layout
        self.channel.nudge()

    def read_from(self, feeds: Sequence[Feed]) -> None:
        """Its node reads others, and these are their feeds."""

    @property
    def knows_its_types(self) -> bool:
        """Whether its layout is all there is to know, so that text is text whatever it looks like."""
        return False

    @property
    def rereadable(self) -> bool:
        return False

    async def scan(self, survey: "Survey") -> None:
        """Read the whole of a `rereadable` input once more, into `survey`."""
        raise NotImplementedError

    async def sample_apart(self) -> tuple[Rows | None, bool]:
        """The first records of a `deferred` input, and whether they are all. They will be read again."""
        raise NotImplementedError

    def begin_reading(self) -> None:
        """A `deferred` input's turn has come."""

    def unconsumed(self) -> Iterable[Batch]:
        return self.channel.remaining()

    def retire(self) -> None:
        """It came through `admit`, and its last record has gone through its readers."""


@dataclass(frozen=True, eq=False, kw_only=True)
class InputNode(Node):
    """A node whose schema is learnt from its records."""

    rank: int = 0  # inputs are opened and counted in this order

    async def open(self, context: ReadContext) -> list[Input]:
        """Connect, and give its members. Records move only after `Run.begin`."""
        raise NotImplementedError

    def version(self, env: Environment) -> object:
        """Something that changes when its records do; None if only reading them would tell. This blocks."""
        return None
