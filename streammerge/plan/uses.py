"""Which of an edge's fields are used further down.

This is the one thing that flows up a plan, and it only saves work: an input is not examined for what nobody uses. A
run gives the same records if everything counts as used.
"""

from collections.abc import Iterable
from dataclasses import replace

from streammerge.structs import dataclass


@dataclass(frozen=True)
class Uses:
    """Fields and paths such as user.id are given as the user has written them."""

    named: frozenset[str] = frozenset()  # these must be found
    values: frozenset[str] = frozenset()  # those of them whose values are read, and so whose types count
    every_name: bool = False  # as for a header
    every_type: bool = False  # as for Parquet
    digits: bool = False  # how long the values of stored decimals are, as for a new table
    nested: bool = False  # what objects and arrays hold, as for a column of structs
    compared: bool = False  # the type of any field counts if two records spell its value differently
    whole: bool = False  # the records themselves go on, so a field that is not named is needed too
    changes: bool = False  # which of a diff's fields have changed

    @staticmethod
    def of_values(names: Iterable[str]) -> "Uses":
        return Uses(used := frozenset(names), used)

    @property
    def are_all_named(self) -> bool:
        """Whether any other field may be left unread."""
        return not (self.whole or self.every_name or self.compared)

    def without(self, made: Iterable[str | None]) -> "Uses":
        """Of the input of a node that makes these fields itself."""
        names = {name for name in made if name}
        return replace(self, named=self.named - names, values=self.values - names)

    def __or__(self, other: "Uses") -> "Uses":
        return Uses(*(getattr(self, name) | getattr(other, name) for name in Uses.__dataclass_fields__))
