"""Periods of time, each known by its start in nanoseconds."""

from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np

from streammerge.expressions import exact, moments
from streammerge.expressions.moments import DAY, Moments
from streammerge.records.arrays.strings import as_texts
from streammerge.records.keys.array_keys import ArrayKeys, number_bytes
from streammerge.records.keys.time_keys import NO_TIME, Times, as_keys, as_times
from streammerge.records.schema.column import Column
from streammerge.records.schema.measures import Measures
from streammerge.records.schema.scalars import SECOND
from streammerge.records.schema.types import Spelling, Type
from streammerge.structs import dataclass


@dataclass(frozen=True)
class Periods:
    length: int
    zone: str
    times: Type | None  # of the field

    @property
    def _clock(self) -> Type:
        """By which days begin. A time of day has no zone."""
        return Type("datetime", Spelling(zone="UTC" if self._family == "time" else self.zone))

    @property
    def _family(self) -> str | None:
        return self.times.family if self.times else None

    def of(self, times: Times) -> Times:
        """A null stays one."""
        origin = moments.A_MONDAY if self._family == "date" else 0
        if self.length % SECOND or self._clock.spelling.zone == "UTC":
            starts = times - (times - origin * SECOND) % self.length
        else:
            seconds = (times // SECOND).clip(moments.FIRST, moments.LAST).astype(np.int64)
            starts = moments.period_starts(seconds, self.length // SECOND, self._clock, origin)
            starts = starts.astype(times.dtype) * SECOND
        return np.where(times == NO_TIME, NO_TIME, starts)

    def of_one(self, time: int) -> int:
        return int(self.of(as_times([time]))[0])

    def in_front_of(self, starts: Times, keys: ArrayKeys | None) -> ArrayKeys:
        """Keys that are in the order of the periods first."""
        own = as_keys(starts)
        if (null := starts == NO_TIME).any():
            own = ArrayKeys(own.widened().patched(null, b"\0"))
        return own if keys is None else own.followed_by(keys)

    @property
    def type(self) -> Type | None:
        """Of their starts, which are in the plain notation."""
        if not self.times or (self.times.basis == "blank" and not (self.times.is_stored and self._family)):
            return None
        scale = max(-int((Decimal(self.length) / SECOND).normalize().as_tuple().exponent), 0)
        if self._family == "number":
            return Type("decimal" if scale else "int", measures=Measures(12, scale, scale))
        is_date = self.times.meant == "date" and not self.length % (DAY * SECOND)
        kind: Any = "time" if self._family == "time" else "date" if is_date else "datetime"
        zoned = kind == "datetime" and (self.times.measures.zoned or self.zone != "UTC")
        return replace(self._clock, kind=kind, measures=Measures(scale=scale, zoned=zoned))

    def column(self, starts: Times) -> Column:
        type, valid = self.type or self._clock, starts != NO_TIME
        starts = np.where(valid, starts, 0)
        if type.family == "number":
            scale = np.full(len(starts), type.measures.scale)
            return Column(
                exact.cells(exact.Exact(starts // 10 ** (9 - type.measures.scale), scale, valid)), "text", type
            )
        seconds, nanos = (each.astype(np.int64) for each in (starts // SECOND, starts % SECOND))
        seconds = moments.to_wall(seconds, self._clock) if type.kind == "date" else seconds
        spelt = moments.spell(Moments(seconds, nanos, np.full(len(starts), type.measures.zoned), valid), type)
        return Column(as_texts(spelt), "text", type)


def key_of(start: int) -> bytes:
    """It is below every key of that period, or is its only one."""
    return number_bytes(Decimal(start))
