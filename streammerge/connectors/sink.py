"""The sink: the one protocol of every output, for commands, the library and the daemon."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import field
from typing import Any

from streammerge.errors import ResourceError, UsageError, shown
from streammerge.formats.options import OutputOptions
from streammerge.formats.output_quoting import OutputQuoting
from streammerge.messages import say
from streammerge.records.batch import Batch
from streammerge.records.schema.layout import Layout
from streammerge.report.findings import Findings
from streammerge.runtime.counts import Counts
from streammerge.runtime.environment import Environment
from streammerge.runtime.rejects import Rejects
from streammerge.runtime.run import Run
from streammerge.structs import dataclass


@dataclass(frozen=True)
class OutputContext:
    """What a sink is told of the run that it writes for."""

    env: Environment
    name: str
    options: OutputOptions
    folder: str = ""  # that its path is relative to
    endless: bool = False  # an input may never end
    resumes: bool = False  # checkpoints are kept, and the next run goes on from the last
    saved: Any = None  # what `open` will be given
    quoting: OutputQuoting = field(default_factory=OutputQuoting)
    has_senders: bool = False  # some of its records may come from the network
    counts: Counts = field(default_factory=Counts)
    own_rejects: Rejects | None = None
    lost: Callable[[], int] = int  # how many records have been rejected on their way to it
    findings: Callable[[], Sequence[Findings]] = list  # of the diffs and matches that its records come from

    @property
    def run(self) -> Run:
        return self.env.run

    @property
    def rejects(self) -> Rejects:
        return self.own_rejects or Rejects(self.env.rejects, self.counts)


class Sink(ABC):
    """Where one output's records go. Only `write` must be given.

        open    begin    (write | idle | prepare, commit)...    end, prepare, commit    abort

    No two calls overlap. A command has one checkpoint, at its end; a job with state has one about every second.
    For exactly once, make what was written durable in `prepare`, and in `open` take back whatever came after the
    state that it gave. A sink that does neither gets each record at least once, provided that `write` returns only
    when the records are safe. The usual mistake is to publish in `prepare`: the checkpoint may still fail.
    """

    appears_at_end = False  # nobody sees a record before the run ends, so a pipe may be read whole for its types
    widens = False  # it takes records whose fields or types are beyond the layout that it began with
    overlaps = False  # writes may go on between `prepare` and the end of `commit`
    commits_first = False  # its `commit` can be refused, so the other outputs wait for that
    untyped: Collection[str] = ()  # the fields that it writes as text, though its format has typed columns
    set_aside: int | None = None  # if it deals with unwritable records itself, how many it has since this was reset

    def __init__(self, settings: Any, context: OutputContext) -> None:
        """Raise here for what can be seen to be wrong. Change nothing, since `check` makes a sink too."""
        self.settings, self.context = settings, context

    async def open(self, saved: Any) -> None:
        """Connect, and go back to the last checkpoint. `saved` is what `prepare` gave for it, or None at first.

        The process may have died before `commit`, so finish here whatever that would have done.
        """

    def check(self, layout: Layout, format: str) -> None:
        """Refuse fields that cannot be written. This may block, and must change nothing."""

    async def begin(self, layout: Layout, format: str) -> None:
        """The fields are known, and have passed `check`. This may be long after `open`, and after checkpoints."""
        self.layout, self.format = layout, format

    async def admit(self, batch: Batch) -> Batch:
        """These records are next, and `write` gets those of the result that are not refused.

        This is the one call that may overlap others, so it can wait for a checkpoint.
        """
        return batch

    def takes(self, batch: Batch) -> int:
        """How many of these records to give to the next `write`."""
        return len(batch)

    @abstractmethod
    async def write(self, batch: Batch) -> None:
        """Write records, in order. If it raises `DataError` having written none, a sender's record is set aside."""

    async def idle(self) -> float | None:
        """No record has come for a moment. Gives the seconds after which to be called again, if it is to be."""
        return None

    async def end(self) -> None:
        """No more records will come in this run, though the next may bring more."""

    async def prepare(self) -> Any:
        """A checkpoint is being taken. Gives the JSON value that `open` needs to come back to this point."""

    async def sync(self) -> None:
        """The slow part of `prepare`, for a sink that `overlaps`."""

    async def commit(self) -> None:
        """The checkpoint is durable, and every output has been prepared. Publish what was."""

    def take_set_aside(self) -> int:
        if not (count := self.set_aside):
            return 0
        self.set_aside = 0
        return count

    def is_published(self, *, committed: bool) -> bool:
        """For the error of a run whose last commits fail. `committed` is whether its own `commit` has returned."""
        return committed

    async def abort(self) -> None:
        """The last call, however the run ends. Let go of connections, and of whatever no checkpoint has."""

    @property
    def awaits_checkpoint(self) -> bool:
        """Whether it can take no more records before the next checkpoint."""
        return False

    @property
    def due(self) -> bool:
        """It has something to publish, and asks for a checkpoint."""
        return False

    @property
    def defers(self) -> bool:
        """It asks for no checkpoint that can wait, as one would cut a part short."""
        return False


def records_in(size: int, batch: Batch) -> int:
    """About how many of these records take `size` bytes."""
    return max(1, size * len(batch) // max(batch.rows.nbytes, 1))


def never_complete(name: str) -> UsageError:
    return UsageError(
        f"{shown(name, 400)} can be read only once it is complete, and an input never ends.",
        say("Write JSON Lines or CSV to a local file ({--to:jsonl}), or parts with roll in a job file."),
    )


class TooLarge(ResourceError):
    """One of the payloads is more than the receiver takes in a message."""

    sent = 0  # how many of the first payloads were acknowledged, and need not be sent again
