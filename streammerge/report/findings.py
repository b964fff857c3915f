"""What a diff or a match has found, in words and figures for a reader who never sees the command."""

from collections.abc import Collection, Sequence
from decimal import Decimal
from itertools import takewhile
from typing import Literal, NamedTuple

from streammerge.structs import dataclass

MOST_RECORDS = 1000  # that are listed, of each kind
MOST_FIELDS = 100
LONGEST_VALUE = 500  # characters

Cell = str | int | Decimal | None
Tone = Literal["same", "changed", "new", "deleted", "doubt"]
FILLS: dict[Tone, str] = {"changed": "#FFF3C4", "new": "#DAFBE1", "deleted": "#FFEBE9", "doubt": "#EDE3FF"}
TONES: dict[str, Tone] = {  # by flag
    **dict.fromkeys(("identical", "matched"), "same"),
    **dict.fromkeys(("changed", "differs"), "changed"),
    **dict.fromkeys(("new", "only_b"), "new"),
    **dict.fromkeys(("deleted", "only_a"), "deleted"),
    "ambiguous": "doubt",
}


class Tile(NamedTuple):
    flag: str
    records: int
    label: str


@dataclass(frozen=True)
class Table:
    """Figures, with a label in the first column."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    total: Sequence[Cell] = ()
    note: str = ""


@dataclass(frozen=True)
class Listing:
    """The first records of one kind. The first column tells them apart."""

    kind: str  # a flag, as a rule
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str | None]]
    shown: int  # of the records. A changed one has a row for each field, which ends with its old and its new value
    count: int
    is_written: bool  # the output has them all
    numbers: Collection[str] = ()  # the columns that have those
    note: str = ""


@dataclass(frozen=True)
class Findings:
    title: str
    verdict: str
    tiles: Sequence[Tile]
    tables: Sequence[Table]
    listings: Sequence[Listing]
    notes: Sequence[str]  # how they were found, and what was left out or overlooked
    outputs: Sequence[str] | None = None  # the files and tables that have the records, once that is known
    sections: Sequence["Findings"] = ()  # of each table of a set
    totals: Sequence[Table] = ()  # of fields, which only a report has


def counted(count: int, one: str, several: str) -> str:
    return f"{count:,} {one if count == 1 else several}"


def in_a_row(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def spelt(cell: Cell) -> str:
    return "" if cell is None else cell if isinstance(cell, str) else f"{Decimal(cell):,f}"


def excerpt(value: str) -> str:
    return f"{value[:LONGEST_VALUE]}…" if len(value) > LONGEST_VALUE else value


def common_start(a: str, b: str) -> int:
    """How many characters two texts begin with alike."""
    return sum(takewhile(bool, map(str.__eq__, a, b)))
