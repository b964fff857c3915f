"""The stage between an input and its operator: it fits and keys the records, and checks promises."""

import math
import time
from bisect import bisect_left
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import filterfalse
from typing import Any

from streammerge.errors import shown
from streammerge.messages import say
from streammerge.operations.inputs.declared import misfits
from streammerge.records.batch import Batch, beside
from streammerge.records.keys.keyer import Keyer, Time
from streammerge.records.origin import BadRecord
from streammerge.records.rows.object_rows import AlteredRows, ObjectRows
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.layout import Field
from streammerge.records.schema.scalars import SECOND
from streammerge.records.schema.shape import Shape, Slot
from streammerge.runtime.state import Stateful
from streammerge.structs import dataclass


@dataclass(frozen=True)
class Horizon:
    """One record from the far future would put all that follow it out of order, so it is rejected instead."""

    seconds: float
    descending: bool
    is_time: Callable[[], bool]  # the key's type may be settled only by its first value
    remedy: str

    def beyond(self, batch: Batch, keyer: Keyer) -> list[int]:
        if not (batch and self.is_time()):
            return []
        limit = (time.time() + self.seconds) * 1e9
        highest = batch.record(int(batch.keys.highest_so_far()[-1]))
        if not self.descending and -math.inf < keyer.times(highest.rows)[0] <= limit:
            return []
        return [
            index
            for index, at in enumerate(keyer.times(batch.rows))
            if limit < abs(at) < math.inf and (at < 0) == self.descending
        ]


@dataclass(frozen=True)
class Fitting:
    """How one input's records are fitted to a step, and what is checked of them."""

    shape: Shape | None = None  # that gives them the step's layout
    known: Collection[str] | None = None  # any other field is an error
    label: tuple[str, str] | None = None  # a field and its value
    reserved: Collection[str] = ()  # the names of generated fields
    ordered: bool = False  # they must be in the order of their keys
    repair: str = ""  # advice on disorder in an input that cannot be sorted. Without any, such a record may be rejected
    # If it is given, a record without a time stays behind the one before it, and so does one that is earlier by up to
    # so many nanoseconds.
    slack: int | None = None
    declared: Sequence[Field] = ()  # fields whose values are used, and must fit the types that they are declared with
    key_part: int = 0  # after a join, the part of each record that has its key
    are_held: bool = True  # an operator with keys may hold them for long, so they lose what parsing has kept
    returnable: bool = False  # objects that are not consumed may have to be given back as they came


@dataclass
class Intake:
    """A function from an input's batches to those that its operator wants. It runs in a worker thread."""

    own: Shape | None  # that of the input's schema
    fitting: Fitting
    keyer: Keyer | None = None
    endless: bool = False  # so it cannot be sorted first
    horizon: Horizon | None = None
    behind: int = 0  # records that have stayed behind another within the slack, and are yet to be counted
    previous: Batch | None = None  # the last record that was in order

    def __call__(self, raw: Batch) -> tuple[Batch, dict[int, BadRecord]]:
        """The records as the operator wants them, and by index those among them that must not go on."""
        batch = Batch(self._as_declared(raw.rows), raw.origin)
        batch, bad = self._keyed(batch, misfits(batch, self.fitting.declared) | self._unknown_fields(batch))
        rows = self._finished(batch.rows)
        if self.fitting.returnable and rows is not raw.rows and isinstance(rows, ObjectRows):
            rows = AlteredRows(rows.items, rows.types, raw.rows.unshaped().objects())
        return batch.with_rows(rows), dict(sorted(bad.items()))

    def shaped(self, raw: Batch) -> Batch:
        """Records in the step's layout, with no key and no check."""
        return raw.with_rows(self._finished(self._as_declared(raw.rows)))

    def rebind(self, own: Shape | None, fitting: Fitting) -> None:
        self.own, self.fitting = own, fitting

    def follow(self, other: "Intake") -> None:
        """Go on after the records that a fresh copy has had."""
        from streammerge.records.keys.matching import MatchKeyer

        # A sorted join's null key takes the place of the key before it, which a copy that had only nulls has not seen.
        if other.previous and not (self.previous and other.previous.keys.at(0) < self.previous.keys.at(0)):
            self.previous = other.previous
            if isinstance(self.keyer, MatchKeyer) and isinstance(other.keyer, MatchKeyer):
                self.keyer.restore([self.keyer.nulls_seen, other.keyer.previous])

    def rekeyed(self, batch: Batch) -> tuple[Batch, dict[int, BadRecord]]:
        """Key and check again records that have been through an intake."""
        keyed, bad = self._keyed(self._under_own_names(batch), {})
        return batch.with_keys(keyed.keys), dict(sorted(bad.items()))

    def remembered(self, batch: Batch | None) -> Batch | None:
        """Key such records again, and leave out those that do not fit."""
        if not (batch and self.keyer):
            return batch
        keys, unkeyed = self.keyer.keys(self._under_own_names(batch).rows)
        return batch.with_keys(keys).without([index for index, *_ in unkeyed]) or None

    def snapshot(self) -> dict[str, Any]:
        return {"previous": self.previous, "nulls": self.keyer.snapshot() if isinstance(self.keyer, Stateful) else None}

    def restore(self, saved: Mapping[str, Any], *, rekeys: bool) -> None:
        self.previous = (self.previous or self.remembered(saved["previous"])) if rekeys else saved["previous"]
        if isinstance(self.keyer, Stateful) and not rekeys:
            self.keyer.restore(saved["nulls"])

    def _as_declared(self, rows: Rows) -> Rows:
        return rows.shaped(self.own) if self.own else rows

    def _filled(self, rows: Rows) -> Rows:
        """With the defaults, so that a key has the value that the output will show."""
        filling = self.fitting.shape and self.fitting.shape.filling
        return rows.shaped(filling) if filling else rows

    def _under_own_names(self, batch: Batch) -> Batch:
        shape = self.fitting.shape
        slots = [Slot(slot.source, slot.name) for slot in shape.slots if slot.source] if shape else []
        return batch.with_rows(batch.rows.shaped(Shape(tuple(slots), extras=True, pad=False)))

    def _keyed(self, batch: Batch, bad: dict[int, BadRecord]) -> tuple[Batch, dict[int, BadRecord]]:
        if not self.keyer:
            return batch, bad
        keys, unkeyed = self.keyer.keys(self._filled(batch.rows))
        batch = batch.with_keys(keys)
        bad = {
            index: batch.bad(index, *why, kind="bad_key", part=self.fitting.key_part) for index, *why in unkeyed
        } | bad
        if self.horizon:
            bad |= self._from_the_future(batch, self.keyer, self.horizon, bad)
        return self._in_order(batch, self.keyer, bad) if self.fitting.ordered else (batch, bad)

    def _from_the_future(
        self, batch: Batch, keyer: Keyer, horizon: Horizon, bad: Collection[int]
    ) -> dict[int, BadRecord]:
        indices = [index for index in range(len(batch)) if index not in bad] if bad else range(len(batch))
        far = (indices[index] for index in horizon.beyond(batch.without(list(bad)), keyer))
        problem, remedy = "{} {} is too far ahead of the clock.", horizon.remedy
        return {
            index: batch.bad(
                index,
                problem.format(keyer.name, keyer.show(batch.rows, index)),
                remedy,
                fatal=True,
                kind="too_far_ahead",
            )
            for index in far
            if batch.place(index).input.sender
        }

    def _finished(self, rows: Rows) -> Rows:
        shape, label = self.fitting.shape, self.fitting.label
        rows = rows.shaped(shape) if shape else rows
        rows = rows.lean() if self.keyer and self.fitting.are_held else rows
        return beside([rows, rows.constant(*label)]) if label else rows

    def _unknown_fields(self, batch: Batch) -> dict[int, BadRecord]:
        known, reserved = self.fitting.known, self.fitting.reserved
        bad = {}
        for name in batch.rows.fields() if reserved or known is not None else ():
            if name in reserved:
                problem, remedy = "has the name of a generated field", say("Give it another name with {--rename}.")
            elif known is not None and name not in known:
                problem, remedy = "is new, and the layout is already fixed", say("Use {--layout:union} to allow it.")
            else:
                continue
            for index in batch.rows.having(name):
                bad[index] = batch.bad(
                    index, f"the field {shown(name)} {problem}.", remedy, fatal=True, kind="new_field"
                )
        return bad

    def _in_order(self, batch: Batch, keyer: Keyer, bad: dict[int, BadRecord]) -> tuple[Batch, dict[int, BadRecord]]:
        """A record that is out of order is bad. One that is within the slack takes the key that it follows instead."""
        good = batch.without(list(bad))
        if not good:
            return batch, bad
        previous, keys, slack = self.previous, good.keys, self.fitting.slack
        if keys.first_disorder() is None and not (previous and keys.at(0) < previous.keys.at(0)):
            self.previous = good.record(len(good) - 1)
            return batch, bad
        whole = Batch.concat([previous, good]) if previous else good
        indices = [-1] * bool(previous) + list(filterfalse(bad.__contains__, range(len(batch))))
        highest, behind = whole.keys.highest_so_far(), whole.keys.behind()
        self.previous = whole.record(int(highest[-1]))
        lags = self._lags(whole.take([int(highest[index]) for index in behind]), whole.take(behind), keyer)
        found = {}
        for index, lag in zip(behind, lags, strict=True):
            if 0 < lag <= (slack or 0) or lag == math.inf:  # or it has no time, like the first lines of a rotated file
                self.behind += lag < math.inf
                continue
            input = whole.place(index).input
            before, after = (self._filled(whole.record(int(at)).rows) for at in (highest[index], index))
            problem, remedy = keyer.explain_disorder(before, after, input.name)
            if lag:
                unit, size = ("m", 60) if lag <= 7200 * SECOND else ("h", 3600)
                remedy = say(
                    "To put it in its place, add {--lateness:{}{}}. {}", math.ceil(lag / (size * SECOND)), unit, remedy
                )
            elif self.endless and self.fitting.repair:
                remedy = say("{} {}", self.fitting.repair, remedy)
            fatal = bool(lag or self.fitting.repair) or not self.endless
            found[indices[index]] = whole.bad(index, problem, remedy, fatal=fatal, kind="out_of_order")
            if fatal and not input.sender:
                break
        if slack is not None:
            raised, first = whole.keys.raised_to(highest), int(bool(previous))
            # A bad record has no place among these, so it borrows the key of a neighbour until it is set aside.
            places = [bisect_left(indices, index, hi=len(whole) - 1) for index in range(len(batch))] if bad else None
            batch = batch.with_keys(raised.take(places) if places else raised.slice(first, len(whole)))
        return batch, bad | found

    def _lags(self, before: Batch, after: Batch, keyer: Keyer) -> list[Time]:
        """How much earlier each record of `after` is than the one beside it in `before`; 0 if there is no slack."""
        if self.fitting.slack is None:
            return [0] * len(after)
        pairs = zip(keyer.times(before.rows), keyer.times(after.rows), strict=True)
        return [high - low if high > low else 0 for high, low in pairs]
