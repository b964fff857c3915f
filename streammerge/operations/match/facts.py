"""What the passes need to know of a record. It travels beside the record's key."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple, cast

import numpy as np

from streammerge.errors import shown
from streammerge.expressions import exact
from streammerge.expressions.exact import Exact
from streammerge.kernel.binding import Ints, Mask, NDArray
from streammerge.messages import say
from streammerge.records.keys.array_keys import ArrayKeys
from streammerge.records.keys.column_keyer import ColumnKeyer
from streammerge.records.keys.entries import KeyState, KeysWithState
from streammerge.records.keys.keyer import Keyer, Misfit
from streammerge.records.keys.keys import Keys
from streammerge.records.keys.time_keys import TimeKeyer, Times
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.remedies import advice_on_number
from streammerge.structs import dataclass

MOST_DIGITS = 18  # of an amount, on each side of its point
_FARTHEST = 10**30  # in nanoseconds
NO_DOUBT, IN_DOUBT = 0, -1  # in the place of a tie's number


class Facts(NamedTuple):
    """Without an amount or a time, each is 0."""

    serial: Ints  # its place in its input
    units: exact.Units
    scale: NDArray[np.int8]  # -1 for a null amount
    time: Times
    doubt: Ints  # the number of its last tie, if it was in one

    @property
    def amounts(self) -> Exact:
        return Exact(self.units, np.maximum(self.scale, 0).astype(np.int64), self.scale >= 0)

    @property
    def state(self) -> KeyState:
        return self._asdict()


def facts_of(keys: Keys) -> Facts:
    return Facts(**cast(KeysWithState, keys).state)


@dataclass
class FactKeyer:
    """One side's keyer. It gives the facts and the first pass's keys, and finds what would be bad in any pass."""

    amount: ColumnKeyer | None
    time: TimeKeyer | None
    keyers: Sequence[Keyer | None]  # of each pass

    def keys(self, rows: Rows) -> tuple[Keys, list[Misfit]]:
        zeros = np.zeros(len(rows), np.int64)
        amounts, misfits = _amounts(self.amount, rows) if self.amount else (exact.integers(zeros, zeros == 0), [])
        times, more = self.time.read(rows) if self.time else (zeros, [])
        if self.time and times.dtype == object:
            for index in np.flatnonzero(abs(times) > _FARTHEST).tolist():
                more.append(
                    (index, f"{self.time.name} {self.time.show(rows, index)} is no time.", "Correct the record.")
                )
            times = np.clip(times, -_FARTHEST, _FARTHEST)
        keyed = [keyer.keys(rows) if keyer else (ArrayKeys(zeros), []) for keyer in self.keyers]
        misfits += [*more, *(misfit for _, own in keyed for misfit in own)]
        facts = Facts(zeros, amounts.units, np.where(amounts.valid, amounts.scale, -1).astype(np.int8), times, zeros)
        return KeysWithState(keyed[0][0], facts.state), sorted({each[0]: each for each in reversed(misfits)}.values())


def _amounts(keyer: ColumnKeyer, rows: Rows) -> tuple[Exact, list[Misfit]]:
    (bound,) = keyer.bound
    column, name = bound.column(rows), bound.part.field
    amounts, is_unread = exact.of_column(column)
    own = bound.own_type(column.type)
    amounts = _shortened(amounts, rounds=own.spelling.cells or (column.form != "text" and own.meant == "float"))
    is_long, unread = _are_too_long(amounts), np.flatnonzero(is_unread)
    misfits: list[Misfit] = [
        (index, f"the amount {shown(name)} {keyer.show(rows, index)} is not a number.", advice_on_number(name, text))
        for index, text in zip(unread.tolist(), column.take(unread).cells().to_strings(), strict=True)
    ]
    too_long = f"has more than {MOST_DIGITS} digits before or after its point"
    remedy = say("Round it with {-c} for that input.")
    for index in np.flatnonzero(is_long).tolist():
        misfits.append((index, f"the amount {shown(name)} {keyer.show(rows, index)} {too_long}.", remedy))
    is_good = amounts.valid & ~is_long
    return amounts if is_good.all() else Exact(amounts.units * is_good, amounts.scale * is_good, is_good), misfits


def _shortened(amounts: Exact, *, rounds: bool) -> Exact:
    """Without the decimals past `MOST_DIGITS`, if those are zeros or it `rounds`."""
    if not len(places := np.flatnonzero(amounts.scale > MOST_DIGITS)):
        return amounts
    units, scale = amounts.units.astype(object), amounts.scale.copy()
    for place in places.tolist():
        shorter = Fraction(units[place], 10 ** (int(scale[place]) - MOST_DIGITS))
        if rounds or shorter.denominator == 1:
            units[place], scale[place] = round(shorter), MOST_DIGITS
    return Exact(units, scale, amounts.valid)


def _are_too_long(amounts: Exact) -> Mask:
    is_long: Mask = amounts.scale > MOST_DIGITS
    if (abs(amounts.units) >= 10**MOST_DIGITS).any():
        is_long |= abs(exact.rounded(amounts, "truncate").units) >= 10**MOST_DIGITS
    return is_long
