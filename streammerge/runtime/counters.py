"""What a run has read and written, and the summary that users get of it."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import field
from typing import Any

from streammerge.records.origin import InputId
from streammerge.runtime.options import RunOptions
from streammerge.runtime.reject_tally import RejectTally
from streammerge.runtime.state import PartName
from streammerge.structs import dataclass

_COUNTED = ("read", "skipped", "rejected")


@dataclass
class InputCounts:
    """Each line or record of an input counts once: as read, skipped (blank) or rejected."""

    id: InputId
    options: RunOptions  # which say what becomes of its bad records
    read: int = 0
    skipped: int = 0
    rejected: int = 0
    bytes_read: int = 0
    size: int | None = None  # in bytes, if it is known
    resumes: bool = False  # else a job with state reads it from its start each time
    fields: Collection[str] = ()  # of its header
    rejects: RejectTally = field(default_factory=RejectTally)

    def totals(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in _COUNTED}

    def snapshot(self) -> dict[str, Any]:
        return self.totals() | ({"rejects": self.rejects.snapshot()} if self.rejects.latest else {})

    def restore(self, saved: Mapping[str, Any]) -> None:
        for name in _COUNTED:
            setattr(self, name, getattr(self, name) + saved[name])
        if "rejects" in saved:
            self.rejects.restore(saved["rejects"])


class Summary(dict[str, Any]):
    """The counts of a run, as `--summary` writes them. Each key is also an attribute."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


Document = Callable[[Summary], bytes]  # makes a file that tells of a run, at its end


@dataclass
class Counters:
    inputs: dict[PartName, InputCounts] = field(default_factory=dict)  # by key
    written: int = 0
    events: Counter[str] = field(default_factory=Counter)  # late, duplicates, gaps
    gap: tuple[int, int] | None = None  # the missing numbers that a sequence is waiting for
    gap_is_of_one_value: bool = False  # it has a count for each, and that is the one which has waited longest
    flags: Counter[str] = field(default_factory=Counter)
    changes: Counter[str] = field(default_factory=Counter)  # a diff's changed records, by field
    unpaired: Counter[str] = field(default_factory=Counter)  # by side, "a" and "b"
    unpaired_keys: dict[str, str] = field(default_factory=dict)  # an example from each side, while nothing has paired
    sides: dict[PartName, tuple[Counter[str], str]] = field(default_factory=dict)  # an input's join's counts, its side

    def of(self, input: InputId) -> InputCounts:
        """A file that its glob has retired counts under the glob. A cluster's worker knows no input."""
        return self.inputs.get(input.key) or self.inputs.get(input.key[:1]) or InputCounts(input, RunOptions())

    def snapshot(self) -> dict[str, Any]:
        return {"written": self.written, "events": dict(self.events)}

    def restore(self, saved: Mapping[str, Any]) -> None:
        self.written, self.events = saved["written"], Counter(saved["events"])

    def summary(self) -> Summary:
        inputs = {key: Summary(name=counts.id.name, **counts.totals()) for key, counts in self.inputs.items()}
        for key, (unpaired, side) in self.sides.items():
            inputs[key]["unpaired"] = unpaired[side]
        tables = {name: Summary(table) for name, table in (("flags", self.flags), ("unpaired", self.unpaired)) if table}
        tables |= {"changes": Summary(sorted(self.changes.items()))} if self.flags else {}
        return Summary(inputs=list(inputs.values()), written=self.written, **self.events, **tables)
