"""The state of a run: what each of its parts would need to go on after a crash.

A snapshot asks every part at one instant. That is sound because of one rule: a part never awaits between taking
records and either putting them out or keeping them where its `snapshot` finds them. It peeks, computes, and only
then takes and pushes, in one step.
"""

from collections.abc import Iterator
from dataclasses import field
from typing import Any, Protocol, TypeVar, runtime_checkable

from streammerge.errors import UsageError, shown
from streammerge.records.batch import Batch
from streammerge.runtime.spool import Ticket
from streammerge.structs import dataclass

T = TypeVar("T", bound="Stateful")
PartName = tuple[str, ...]  # our words and users' names are separate items, so they cannot clash
Snapshot = dict[PartName, Any]


@runtime_checkable
class Stateful(Protocol):
    """A part of a run that has something to remember."""

    def snapshot(self) -> Any:
        """JSON values, among which may be bytes, types, layouts, batches and spool tickets.

        It is written later, in a thread, so it must not share a list or a dict that the part goes on changing.
        """

    def restore(self, saved: Any) -> None:
        """Go back to a snapshot. This is called once, before the part has seen a record, and only if there is one."""


@runtime_checkable
class Committing(Protocol):
    async def committed(self, saved: Any) -> None:
        """A checkpoint with this snapshot is durable, so what only an earlier one needed may go."""


@dataclass
class State:
    """The parts of a run by name, and what the last checkpoint has for those that have not started yet."""

    saved: Snapshot = field(default_factory=dict)
    parts: dict[PartName, Stateful] = field(default_factory=dict)

    def start_from(self, saved: Snapshot) -> None:
        self.saved = dict(saved)

    def snapshot(self) -> Snapshot:
        return self.saved | {name: part.snapshot() for name, part in self.parts.items()}


@dataclass(frozen=True)
class Scope:
    """A place in the state for the parts of one input or step. Without a `state`, nothing is kept."""

    state: State | None = None
    path: PartName = ()

    def __bool__(self) -> bool:
        return self.state is not None

    def under(self, *names: str) -> "Scope":
        return Scope(self.state, (*self.path, *names))

    def keep(self, name: str, part: T) -> T:
        """Restore a part from the last checkpoint, and include it in those to come."""
        if self.state:
            if (path := (*self.path, name)) in self.state.parts:
                raise RuntimeError(f"two parts of the state are named {path}")
            self.state.parts[path] = part
            if path in self.state.saved:
                part.restore(self.state.saved.pop(path))
        return part

    def saved(self, name: str) -> Any:
        """What the last checkpoint has for a part that has not been kept yet."""
        return self.state.saved.get((*self.path, name)) if self.state else None

    def unclaimed(self) -> Snapshot:
        """What the last checkpoint has here that no part has restored."""
        return {name: saved for name, saved in self.state.saved.items() if self._has(name)} if self.state else {}

    def refuse_unclaimed(self) -> None:
        """Every part has been kept, so any records that are left would never be written."""
        for name, saved in self.unclaimed().items():
            if any(saved_records(saved)):
                raise UsageError(
                    f"the state holds records that no part of this job would write, in {shown(' / '.join(name), 400)}.",
                    "Undo the last change to the job. It can be made once those records have gone out.",
                )

    def forget(self) -> None:
        for table in (self.state.saved, self.state.parts) if self.state else ():
            for name in list(filter(self._has, table)):
                del table[name]

    def _has(self, name: PartName) -> bool:
        return name[: len(self.path)] == self.path


def saved_records(saved: Any) -> Iterator[Batch | Ticket]:
    """The records anywhere in a part's snapshot."""
    if isinstance(saved, Batch | Ticket):
        yield saved
    elif isinstance(saved, dict | list):
        for item in saved.values() if isinstance(saved, dict) else saved:
            yield from saved_records(item)
