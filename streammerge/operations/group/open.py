"""What the state says of a group's entries, so that those which are made later can be folded with them."""

from collections.abc import Sequence
from typing import Any

from streammerge.errors import UsageError, listed
from streammerge.messages import say
from streammerge.operations.group.folding import Aggregation
from streammerge.runtime.state import PartName


class Open:
    """The groups that have not been written."""

    def __init__(self, aggregation: Aggregation) -> None:
        self.terms, self._families = aggregation.terms, aggregation.families
        self.records = 0

    def rebind(self, aggregation: Aggregation) -> None:
        """The rest of a file has shown wider types than its sample."""
        if self.records and (changed := sorted({*aggregation.terms} - {*self.terms})):
            raise UsageError(
                f"the group has begun on the types of its first records, but later ones ask for {listed(changed)}.",
                say("Declare the type of that field, as in {--type:FIELD=decimal|FIELD=float}."),
            )
        self.terms, self._families = aggregation.terms, aggregation.families | self._families

    def snapshot(self) -> list[Any]:
        return [self.terms, self.records, self._families]

    def restore(self, saved: Sequence[Any]) -> None:
        terms, self.records, families = saved
        changed = {*terms} ^ {*self.terms}
        for name, family in families.items():
            if self._families.get(name, family) != family:
                changed.add(f"the type of {name}")
        if self.records and changed:
            raise UsageError(
                f"the group holds records of open periods, and its aggregates have changed: {listed(sorted(changed))}.",
                "Undo the change, or give the job a new state.",
            )


class Ranks:
    """A number for each input, in their order, which settles ties in time. It stays when an earlier input has gone."""

    def __init__(self) -> None:
        self._ranks: dict[PartName, int] = {}
        self._next = 0

    def __getitem__(self, input: PartName) -> int:
        return self._ranks[input]

    def add(self, input: PartName) -> None:
        if input not in self._ranks:
            self._ranks[input] = self._next
            self._next += 1

    def forget(self, input: PartName) -> None:
        del self._ranks[input]

    def snapshot(self) -> list[Any]:
        return [self._next, [[list(input), rank] for input, rank in self._ranks.items()]]

    def restore(self, saved: Sequence[Any]) -> None:
        self._next, self._ranks = saved[0], {tuple(input): rank for input, rank in saved[1]}
