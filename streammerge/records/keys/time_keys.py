"""The keys of a step that goes by time. Records are ordered by their times in nanoseconds, and matched by their keys.

Times are int64 from 1824 to 2116, where two can be added. Beyond that they are Python integers, which is slower.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np

from streammerge.errors import UsageError
from streammerge.kernel.binding import Ints, Mask, NDArray
from streammerge.kernel.texts import Texts
from streammerge.messages import say
from streammerge.records.batch import Batch
from streammerge.records.keys.array_keys import ArrayKeys, number_bytes, number_of
from streammerge.records.keys.keyer import Keyer, Misfit, ObjectKeyer, Time
from streammerge.records.keys.keys import Keys, ListKeys
from streammerge.records.keys.matching import MatchKeyer, TwoKeys, Unpaired
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.scalars import SECOND
from streammerge.structs import dataclass

if TYPE_CHECKING:
    from streammerge.records.keys.column_keyer import ColumnKeyer

Times: TypeAlias = NDArray[Any]
_FAR = 1 << 62
NO_TIME = -_FAR  # stands for null in the order
_BEFORE_ALL = -(10**40)  # and this where the null may be among times that are earlier than that
NO_TIMES = NO_TIME, _BEFORE_ALL
_ABSURD = Decimal(10**40)
_UNITS = {"datetime": 1, "time": 1, "date": 86_400 * SECOND}  # of an encoded part; any other counts seconds
_NO_TIME = "is not a datetime, a date or a number of seconds."
_ORDER_REMEDY = say(
    "Sort it by time first, or allow for disorder with {--lateness}. "
    "Files may be in any order only without {--sorted}, which live inputs and their options imply."
)
_REMEDY = say("Correct the record, or give the field's format with {--type}.")


@dataclass
class TimeKeyer:
    """A record with a null time or key is *void*: it pairs with nothing."""

    time: Keyer
    key: MatchKeyer | None
    in_order: bool  # the records are not sorted, so a null time must never be taken for a step ahead
    families: set[bool]  # of both sides' Python objects: whether their times are numbers

    @property
    def name(self) -> str:
        return self.time.name

    def keys(self, rows: Rows) -> tuple[Keys, list[Misfit]]:
        times, misfits = self.read(rows)
        matching, more = self.key.keys(rows) if self.key else (ArrayKeys(np.zeros(len(rows), np.int64)), [])
        if (null := times == NO_TIME).any():
            matching = self._without_time(matching, null)
            if self.in_order and (times.dtype == object or null.all()):
                times = np.where(null, np.array(_BEFORE_ALL, object), times.astype(object))
        return TwoKeys(as_keys(times), matching), sorted({each[0]: each for each in (*more, *misfits)}.values())

    def _without_time(self, keys: Keys, null: Mask) -> Keys:
        return _voided(keys, null)

    def times(self, rows: Rows) -> list[Time]:
        return [-math.inf if each == NO_TIME else each for each in self.read(rows)[0].tolist()]

    def measured_times(self, rows: Rows) -> tuple[Ints, int] | None:
        times = self.read(rows)[0]
        return (times, 1) if times.dtype == np.int64 and (times > -(2**62)).all() else None

    def spellings(self, rows: Rows) -> None:
        return None

    def show(self, rows: Rows, index: int) -> str:
        return self.time.show(rows, index)

    def explain_disorder(self, before: Rows, after: Rows, input: str) -> tuple[str, str]:
        problem = (
            f"{self.name} {self.show(after, 0)} follows {self.show(before, 0)}, but the input must be in time order."
        )
        return problem, _ORDER_REMEDY

    def read(self, rows: Rows) -> tuple[Times, list[Misfit]]:
        if isinstance(self.time, ObjectKeyer):
            return self._of_objects(self.time, rows)
        keyer = cast("ColumnKeyer", self.time)
        (bound,) = keyer.bound
        if bound.comparison.type is None:  # a sender's first record must not make it text
            column = bound.column(rows)
            if not (
                (first := column.first_type(bound.field_type.spelling.nulls))
                and first.family in ("number", "date", "time")
            ):
                return self._one_by_one(rows) if first and len(rows) > 1 else self._unread(rows, is_null=not first)
        (encoded,), unread = keyer.encode(rows)
        misfits = [(index, problem, _REMEDY) for index, problem, _ in unread]
        assert bound.comparison.type
        unit, values = _UNITS.get(bound.comparison.type.kind, SECOND), encoded.values
        times = _scaled(values, unit) if not isinstance(values, Texts) else _decoded(values, unit)
        return times if encoded.nulls is None else np.where(encoded.nulls, NO_TIME, times), misfits

    def _of_objects(self, keyer: ObjectKeyer, rows: Rows) -> tuple[Times, list[Misfit]]:
        self.families |= keyer.are_numbers(rows)
        if len(self.families) > 1:
            raise UsageError("some times are numbers, and others are dates.", "Convert the one kind to the other.")
        try:
            return as_times([NO_TIME if each == -math.inf else int(each) for each in keyer.times(rows)]), []
        except (UsageError, ValueError, OverflowError):
            return self._one_by_one(rows) if len(rows) > 1 else self._unread(rows, is_null=False)

    def _one_by_one(self, rows: Rows) -> tuple[Times, list[Misfit]]:
        """By halves, to find the records that have no time that can be read."""
        half = len(rows) // 2
        (a, first), (b, second) = self.read(rows.slice(0, half)), self.read(rows.slice(half, len(rows)))
        return np.concatenate([a, b]), [*first, *((index + half, *why) for index, *why in second)]  # type: ignore[list-item]

    def _unread(self, rows: Rows, *, is_null: bool) -> tuple[Times, list[Misfit]]:
        misfits = [] if is_null else [(0, f"{self.name} {self.show(rows, 0)} {_NO_TIME}", _REMEDY)]
        return np.full(len(rows), NO_TIME), misfits


class KeyAndTimeKeyer(TimeKeyer):
    """A record with a null time keeps its key."""

    def _without_time(self, keys: Keys, null: Mask) -> Keys:
        return keys


def as_times(values: Sequence[int]) -> Times:
    return np.array(values, np.int64 if all(-_FAR <= each < _FAR for each in values) else object)


def as_keys(times: Times) -> ArrayKeys:
    return ArrayKeys(times if times.dtype != object else Texts.of(number_bytes(Decimal(each)) for each in times))


def times_of(batch: Batch) -> Times:
    values = cast(ArrayKeys, cast(TwoKeys, batch.keys).ordering).values
    return _decoded(values, 1) if isinstance(values, Texts) else values


def keys_of(batch: Batch) -> Keys:
    """Those that its records are matched by."""
    keys = batch.keys
    while isinstance(keys, TwoKeys):
        keys = keys.matching
    return keys


def are_void(keys: Keys) -> Mask:
    if isinstance(keys, ListKeys):
        return np.array([type(key) is Unpaired for key in keys.values], np.bool_)
    values = cast(ArrayKeys, keys).values
    return values.first_bytes() == 0 if isinstance(values, Texts) else np.zeros(len(keys), np.bool_)


def _voided(keys: Keys, void: Mask) -> Keys:
    if isinstance(keys, ListKeys):
        return ListKeys([Unpaired(None, (0, 0)) if gone else key for key, gone in zip(keys.values, void, strict=True)])
    return ArrayKeys(cast(ArrayKeys, keys).widened().patched(void, b"\x00"))


def _scaled(integers: Times, unit: int) -> Times:
    fits = -_FAR // unit < int(integers.min(initial=0)) and int(integers.max(initial=0)) < _FAR // unit
    return (integers if unit == 1 else integers * unit) if fits else integers.astype(object) * unit


def _decoded(keys: Texts, unit: int) -> Times:
    """A number's key has its value times 10^18 in 128 bits. A float comes near the quotient, and leaves little."""
    keys = keys.fill_null(number_bytes(Decimal(0)))
    if unit == SECOND and (keys.sizes == 18).all():
        halves = np.ascontiguousarray(keys.buffer().reshape(-1, 18)[:, 1:17]).view(">u8").astype(np.uint64)
        high, low = (halves[:, 0] ^ np.uint64(1 << 63)).view(np.int64), halves[:, 1]
        if np.abs(near := (high * 2.0**64 + low) / SECOND).max(initial=0) < _FAR // 2:
            whole = near.astype(np.int64)
            found: Times = whole + (low.view(np.int64) - whole * SECOND) // SECOND
            return found
    numbers = (max(min(number_of(key), _ABSURD), -_ABSURD) for key in keys.to_list())
    return as_times([math.floor(Fraction(number) * unit) if abs(number) > 1e-30 else 0 for number in numbers])
