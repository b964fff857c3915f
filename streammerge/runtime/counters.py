"""What a run has read and written, and the summary that users get of it."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from streammerge.records.origin import InputId


@dataclass
class InputCounts:
    """Each line or record of an input counts once: as read, skipped (blank) or rejected."""

    id: InputId
    read: int = 0
    skipped: int = 0
    rejected: int = 0
    bytes_read: int = 0
    set_aside: set[tuple[int, int]] | None = None  # with checkpoints: the line and checksum of recent rejects
    size: int | None = None  # in bytes, if it is known


class Summary(dict[str, Any]):
    """The counts of a run, as `--summary` writes them. Each key is also an attribute."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


@dataclass
class Counters:
    inputs: list[InputCounts] = field(default_factory=list)
    written: int = 0
    events: Counter[str] = field(default_factory=Counter)  # late, duplicates, gaps
    gap: tuple[int, int] | None = None  # the missing numbers that a sequence is waiting for
    flags: Counter[str] = field(default_factory=Counter)
    unpaired: Counter[str] = field(default_factory=Counter)  # by side, "a" and "b"
    unpaired_keys: dict[str, str] = field(default_factory=dict)  # an example from each side, while nothing has paired
    sides: dict[int, tuple[Counter[str], str]] = field(default_factory=dict)  # an input's join's counts, and its side

    def summary(self) -> Summary:
        inputs = [
            Summary(name=counts.id.name, read=counts.read, skipped=counts.skipped, rejected=counts.rejected)
            for counts in self.inputs
        ]
        for number, (unpaired, side) in self.sides.items():
            inputs[number]["unpaired"] = unpaired[side]
        tables = {name: Summary(table) for name, table in (("flags", self.flags), ("unpaired", self.unpaired)) if table}
        return Summary(inputs=inputs, written=self.written, **self.events, **tables)
