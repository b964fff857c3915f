"""Plans and feeds: a stream of records before it is started, and while it runs."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from dataclasses import field
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from streammerge.errors import UsageError
from streammerge.formats.names import FORMATS
from streammerge.formats.options import InputOptions
from streammerge.records.batch import Batch
from streammerge.records.origin import InputId
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.layout import Layout
from streammerge.runtime.channel import Channel, any_ready
from streammerge.runtime.obstacles import Obstacles
from streammerge.runtime.options import RunOptions
from streammerge.runtime.run import Run
from streammerge.runtime.state import PartName, Scope
from streammerge.structs import dataclass

if TYPE_CHECKING:
    from streammerge.records.survey import Survey

T = TypeVar("T")


class Later(Generic[T]):
    """A value that is set once. Unlike a future, it is not cancelled when someone stops waiting for it."""

    def __init__(self) -> None:
        self._event = asyncio.Event()

    @staticmethod
    def of(value: T) -> "Later[T]":
        later = Later[T]()
        later.set(value)
        return later

    def set(self, value: T) -> None:
        if not self._event.is_set():
            self._value = value
            self._event.set()

    def now(self) -> T | None:
        return self._value if self._event.is_set() else None

    async def get(self) -> T:
        await self._event.wait()
        return self._value


@dataclass(frozen=True)
class Delivery:
    """What a run's outputs need of its fields' types."""

    typed: bool = False  # some output tells numbers from text
    binary: bool = False  # some output has a type for each column
    at_end: bool = False  # nothing appears before the run ends
    in_parts: bool = False  # every output can begin a new part for a wider type or a new field
    marks: bool = False  # some output wants to know which of a diff's fields have changed


@dataclass(frozen=True)
class Requirements:
    """What the reader of a plan needs of it. Each step passes these on to its inputs, with its own changes."""

    options: RunOptions  # of the innermost stream that sets each
    format: Later[str | None]  # that the records are written in; None if they are read as objects
    state: Scope = Scope()  # where inputs and steps keep theirs; none for an input that is read anew at each start
    streaming: bool = True  # records are wanted as they come, so a live input's sample is cut short
    waits: bool = True  # the reader needs to hear from every input before it can use the records of any
    idle_timeout: float | None = None  # after which it goes on without one all the same
    buffer: int = 1024
    computes: bool = False  # values are computed with, so a type that was guessed wrongly would refuse good records
    computed: frozenset[str] = frozenset()  # if that is so only of some fields, their names
    picks: bool = False  # the reader takes only fields that it names, so a late one does no harm under a header
    direct: bool = False  # only outputs read it, so it may have the hidden fields that they ask for
    by_step: bool = False  # a step reads it
    passed_on: bool = False  # and another reads what that one gives
    preview: bool = False  # only layouts are wanted, and no record may be taken from a pipe or a network
    delivery: Later[Delivery] = field(default_factory=lambda: Later.of(Delivery()))  # known with the format
    for_outputs: Callable[[Sequence[int]], "Requirements"] | None = None  # what only some of the run's outputs need
    intercept: Callable[[Any], bool] | None = None  # sees each step's `Input` start; true if it supplies the records

    async def header(self) -> bool:
        """Whether every field must be known before the first record."""
        format = await self.format.get()
        return format is not None and FORMATS[format].header


class Plan(Protocol):
    """An inert description of records: an input, or an operation on other plans."""

    async def start(self, run: Run, requirements: Requirements) -> list["Feed"]:
        """Connect and wire up. A glob or a topic gives several feeds. Records move only after `Run.begin`."""


def leaves(plan: Plan) -> list[Any]:
    """The plans of the inputs behind a plan. One that reads others has them as `inputs`, or one as `plan`."""
    inner = [plan.plan] if hasattr(plan, "plan") else getattr(plan, "inputs", None)
    return [plan] if inner is None else [leaf for each in inner for leaf in leaves(each)]


@dataclass(frozen=True)
class Started:
    """A plan whose feeds are running already."""

    feeds: Sequence["Feed"]

    async def start(self, run: Run, requirements: Requirements) -> list["Feed"]:
        return list(self.feeds)


@dataclass(frozen=True)
class Traits:
    """What is known of a feed from the start. A step has the traits of its inputs."""

    objects: bool = False  # its records are a caller's own Python objects
    spills: bool = False  # it has a writer that must not be kept waiting
    endless: bool = False  # it is followed or comes from the network
    never_ends: bool = False  # not even on request
    forgiving: bool = False  # its bad records are set aside, since its sender cannot be asked to correct a file
    as_paired: bool = False  # a live join has written its records as their pairs came about, and not in time order

    @staticmethod
    def of(feeds: Sequence["Feed"]) -> "Traits":
        names = "spills", "endless", "never_ends", "forgiving", "as_paired"
        shared = {name: any(getattr(feed.traits, name) for feed in feeds) for name in names}
        return Traits(all(feed.traits.objects for feed in feeds), **shared)


class Feed:
    """A running stream of records, as its reader sees it: an input, or the output of a step.

    All but `layout` is fixed when the feed is made. The layout is declared before the first record, if the feed
    knows it; otherwise the reader takes a sample.
    """

    id: InputId | None = None  # of an input
    options: InputOptions | None = None  # of an input that is parsed
    is_log = False  # by its name or by its content; it may then be slightly out of order
    unquoted = False  # the input is read without quoting, as far as it has shown
    may_know_its_types = False  # if its layout gives every field's, text is text whatever it looks like
    is_one_input = (
        False  # it merges the parts of one, such as a glob's files, and one may settle another's ambiguous notation
    )
    deferred = False  # it is one of too many files to read side by side, so it has no records until `begin_reading`

    def __init__(
        self,
        key: PartName,
        channel: Channel,
        traits: Traits,
        formats: Sequence[Later[str | None]] = (),
        inputs: Sequence["Feed"] = (),
    ) -> None:
        self.key = key  # what the state knows it by
        self.name = channel.name
        self.channel = channel
        self.traits = traits
        self.formats = formats  # of the inputs behind it, in order
        self.inputs = list(inputs)
        self.layout: Layout | None = None
        self.obstacles = Obstacles()

    def declare(self, layout: Layout) -> None:
        self.layout = layout
        self.channel.nudge()

    async def planned(self) -> Layout:
        """Wait until the layout has been declared, or it is plain that there is none."""
        while self.layout is None and not self.channel.ready:
            await any_ready([self.channel])
        if not len(self.channel) and self.channel.error:
            raise self.channel.error
        return self.layout or Layout()

    def sources(self) -> list["Feed"]:
        """The inputs of the run that are behind it."""
        return [self] if self.id else [source for feed in self.inputs for source in feed.sources()]

    def first_is_unquoted(self) -> bool:
        """Of the first input behind it that has a layout."""
        return next((source.unquoted for source in self.sources() if source.layout), False)

    @property
    def rereadable(self) -> bool:
        return False

    async def scan(self, survey: "Survey") -> None:
        """Read the whole of a `rereadable` feed once more, into `survey`."""
        raise NotImplementedError

    async def sample_apart(self) -> tuple[Rows | None, bool]:
        """The first records of a `deferred` feed, and whether they are all. They will be read again."""
        raise NotImplementedError

    def begin_reading(self) -> None:
        """A `deferred` feed's turn has come."""

    def holdings(self) -> dict[str, Any]:
        """What a step holds, for the status. A feed that stands in for another gives that one's."""
        return self.inputs[0].holdings() if self.inputs and self.inputs[0].key == self.key else {}

    def unconsumed(self) -> Iterable[Batch]:
        """Every record that has been read from its inputs and not taken from it, oldest first."""
        return self.channel.remaining()

    def add(self, plan: Plan) -> None:
        raise UsageError("only a greedy merge can take another input.", "Use sm.merge_greedy.")

    def retire(self) -> None:
        """It came from `Arrivals`, and its last record has gone through its step."""


class Arrivals(Feed):
    """Stands for the inputs that are yet to come, such as files that will match a followed glob. It has no records."""

    async def next(self) -> Sequence[Feed]:
        """Wait a moment, and give the inputs that came meanwhile."""
        raise NotImplementedError
