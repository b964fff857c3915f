"""What each input, step and output of a run has done, and the summary that users get of it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import field
from itertools import count
from typing import TYPE_CHECKING, Any, Literal

from streammerge.records.origin import InputId
from streammerge.runtime.options import RunOptions
from streammerge.runtime.reject_tally import RejectTally
from streammerge.runtime.state import PartName
from streammerge.structs import dataclass

if TYPE_CHECKING:
    from streammerge.runtime.channel import Channel  # which loads asyncio

_COUNTED = ("read", "skipped", "rejected")


@dataclass
class InputCounts:
    """Each line or record of an input counts once: as read, skipped (blank) or rejected."""

    id: InputId
    options: RunOptions  # which say what becomes of its bad records
    read: int = 0
    skipped: int = 0
    rejected: int = 0
    filtered: int = 0  # of those that were read, by its own conditions
    withheld: int = 0  # of those that were rejected, before any step got them
    bytes_read: int = 0
    size: int | None = None  # in bytes, if it is known
    resumes: bool = False  # else a job with state reads it from its start each time
    rejects: RejectTally = field(default_factory=RejectTally)
    doubts: dict[int, str] = field(default_factory=dict)  # by line, what a record may really be

    def add(self, read: int, skipped: int = 0, newest_line: int | None = None) -> None:
        self.read, self.skipped = self.read + read, self.skipped + skipped
        self.rejects.newest_line = newest_line or self.rejects.newest_line

    def leave_out(self, filtered: int, rejected: int) -> None:
        """By the input's own selection."""
        self.filtered, self.withheld = self.filtered + filtered, self.withheld + rejected

    def progress(self, bytes_read: int, size: int | None = None) -> None:
        self.bytes_read, self.size = bytes_read, self.size if size is None else size

    def totals(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in _COUNTED}

    @property
    def passed(self) -> int:
        """How many records its readers have been given, or are about to be."""
        return self.read + self.rejected - self.withheld - self.filtered

    def snapshot(self) -> dict[str, Any]:
        others = {"filtered": self.filtered, "withheld": self.withheld}
        return self.totals() | others | ({"rejects": self.rejects.snapshot()} if self.rejects.latest else {})

    def restore(self, saved: Mapping[str, Any]) -> None:
        for name in (*_COUNTED, "filtered", "withheld"):
            setattr(self, name, getattr(self, name) + saved.get(name, 0))
        if "rejects" in saved:
            self.rejects.restore(saved["rejects"])


class Summary(dict[str, Any]):
    """The counts of a run, as `--summary` writes them. Each key is also an attribute."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


def as_summary(value: Any) -> Any:
    """JSON values, with each object in them a `Summary`."""
    if isinstance(value, Mapping):
        return Summary({name: as_summary(each) for name, each in value.items()})
    return list(map(as_summary, value)) if isinstance(value, list) else value


class InputRegistry:
    """The inputs of a run, each with its counts."""

    def __init__(self) -> None:
        self.counts: dict[PartName, InputCounts] = {}  # by key
        self.tables: dict[str, str] = {}  # by the name of an input that is one of a set, the name of its table
        self._numbers = count()

    def __iter__(self) -> Iterator[InputCounts]:
        return iter(self.counts.values())

    def add(
        self,
        name: str,
        unit: Literal["line", "record"],
        options: RunOptions,
        key: PartName = (),
        *,
        sender: bool = False,
        resumes: bool = False,
    ) -> InputCounts:
        """Without state, two inputs may have one name, and each gets a key of its own."""
        number = next(self._numbers)
        key = key if key and key not in self.counts else ("", str(number))
        id = InputId(number, name, unit, sender, key, bool(options.rejects))
        counts = self.counts[key] = InputCounts(id, options, resumes=resumes)
        return counts

    def remove(self, input: InputId) -> InputCounts:
        return self.counts.pop(input.key)

    def of(self, input: InputId) -> InputCounts:
        """A file that its glob has retired counts under the glob. A cluster's worker knows no input."""
        return self.counts.get(input.key) or self.counts.get(input.key[:1]) or InputCounts(input, RunOptions())


@dataclass
class Written:
    """Counts the records that a node has put out. Those that are still in its channels are saved with those."""

    channels: Sequence["Channel"]
    taken_before: int = 0

    @property
    def total(self) -> int:
        return self.taken_before + sum(channel.pushed for channel in self.channels)

    def snapshot(self) -> int:
        return self.taken_before + sum(channel.taken for channel in self.channels)

    def restore(self, saved: int) -> None:
        self.taken_before = saved


@dataclass
class Counts:
    """Those of one node or one output."""

    events: Counter[str] = field(default_factory=Counter)  # late, duplicates, gaps, not_deleted, rejected
    tables: dict[str, Counter[str]] = field(default_factory=dict)  # such as a diff's flags
    flow: Counter[str] = field(default_factory=Counter)  # for the status: what it has filtered, and taken of each input

    def take(self, input: int, count: int) -> None:
        self.flow[str(input)] += count

    def table(self, name: str, keys: Iterable[str] = ()) -> Counter[str]:
        """The summary shows it from now on, with these keys even while they are 0."""
        table = self.tables.setdefault(name, Counter())
        table.update(dict.fromkeys(keys, 0))
        return table

    def snapshot(self) -> dict[str, Any]:
        tables = {name: dict(table) for name, table in self.tables.items()}
        return {"events": dict(self.events), "tables": tables, "flow": dict(self.flow)}

    def restore(self, saved: Mapping[str, Any]) -> None:
        """It adds to what is here."""
        self.events.update(saved["events"])
        self.flow.update(saved.get("flow", {}))
        for name, table in saved["tables"].items():
            self.table(name).update(table)
