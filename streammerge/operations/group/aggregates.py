"""The aggregates. Each gives every record a partial result, folds those of a group into one, and makes a value of that.

Folding is associative, so a result does not depend on how records were cut into batches, or on when they were folded.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from streammerge.expressions import exact
from streammerge.expressions.exact import MAX_DIGITS, Exact
from streammerge.expressions.nodes import Frame, Node
from streammerge.expressions.values import DECIMAL, FLOAT, INT
from streammerge.kernel.arrays import spelt_numbers
from streammerge.kernel.binding import Ints, NDArray
from streammerge.operations.group import float_sums
from streammerge.operations.group.arguments import Argument, has_value
from streammerge.records.arrays import strings
from streammerge.records.arrays.arrow import pa
from streammerge.records.keys.array_keys import ArrayKeys
from streammerge.records.keys.entries import Groups, KeyState
from streammerge.records.keys.time_keys import NO_TIME, Times
from streammerge.records.schema.column import Column
from streammerge.records.schema.layout import Field
from streammerge.records.schema.measures import Measures
from streammerge.records.schema.types import Type
from streammerge.structs import dataclass

_MORE_DIGITS = 9  # that a sum is taken to have than its values


class Partial(NamedTuple):
    state: KeyState
    values: Column | None = None


@dataclass(frozen=True)
class Arrival:
    """Some records, as an aggregate sees them."""

    frame: Frame
    input: int  # the place of theirs
    times: Times | None
    # Is given an aggregate's name, the places of some records and their values. Gives those new to their groups.
    unseen: Callable[[str, Ints, ArrayKeys], Ints]


class Aggregate(Protocol):
    @property
    def result(self) -> Field:
        """Its name is that of the aggregate in the state."""

    def start(self, records: Arrival) -> Partial: ...

    def fold(self, partials: Partial, groups: Groups) -> Partial: ...

    def values(self, partials: Partial) -> Column: ...


@dataclass(frozen=True)
class Count:
    name: str
    argument: Argument | None = None
    distinct: bool = False

    @property
    def result(self) -> Field:
        return Field(self.name, INT)

    def start(self, records: Arrival) -> Partial:
        if not self.argument:
            return Partial({"count": np.ones(len(records.frame), np.int64)})
        column = self.argument.column(records.frame)
        counts = has_value(column).astype(np.int64)
        if self.distinct and len(places := np.flatnonzero(counts)):
            identities = self.argument.identities(column if len(places) == len(column) else column.take(places))
            counts[:] = 0
            counts[records.unseen(self.name, places, identities)] = 1
        return Partial({"count": counts})

    def fold(self, partials: Partial, groups: Groups) -> Partial:
        np.add.at(counts := np.zeros(groups.size, np.int64), groups.numbers, partials.state["count"])
        return Partial({"count": counts})

    def values(self, partials: Partial) -> Column:
        return Column(spelt_numbers(np.ascontiguousarray(partials.state["count"])), "text", INT)


@dataclass(frozen=True)
class ExactSum:
    name: str
    node: Node

    @property
    def result(self) -> Field:
        own = self.node.type or DECIMAL
        scale = min(own.measures.scale, MAX_DIGITS)
        digits = min(own.measures.digits + _MORE_DIGITS, MAX_DIGITS - scale)
        is_long = own.measures.long and not own.is_of_a_table
        measures = Measures(digits + (digits == 19), scale, own.measures.least_scale, long=is_long)
        return Field(self.name, Type(own.kind, measures=measures))

    def start(self, records: Arrival) -> Partial:
        units, scale, valid = self.node.read(records.frame, DECIMAL)
        if not valid.all():
            units, scale = units * valid, scale * valid
        return Partial({"units": units, "scale": scale.astype(np.int16), "valid": valid})

    def fold(self, partials: Partial, groups: Groups) -> Partial:
        return Partial(exact.totals(Exact(**partials.state), groups.numbers, groups.size)._asdict())

    def values(self, partials: Partial) -> Column:
        """As JSON, a fraction stays a number even where integers were expected."""
        return Column(exact.cells(Exact(**partials.state)).fill_null("null"), "json", self.result.type)


@dataclass(frozen=True)
class FloatSum:
    name: str
    node: Node

    @property
    def result(self) -> Field:
        return Field(self.name, FLOAT)

    def start(self, records: Arrival) -> Partial:
        floats = self.node.read(records.frame, FLOAT)
        sums = float_sums.of_each(floats.fill_null(0.0).to_numpy())
        return Partial(sums | {"valid": strings.to_mask(floats.is_valid())})

    def fold(self, partials: Partial, groups: Groups) -> Partial:
        valid = np.zeros(groups.size, np.bool_)
        valid[groups.numbers[partials.state["valid"]]] = True
        return Partial(float_sums.folded(dict(partials.state), groups) | {"valid": valid})

    def values(self, partials: Partial) -> Column:
        floats = float_sums.as_floats(dict(partials.state))
        return Column(pa.array(floats, mask=~partials.state["valid"]), "stored", FLOAT)


@dataclass(frozen=True)
class KeyField:
    """As the group's first record spells it."""

    result: Field
    column: Callable[[Frame], Column]

    def start(self, records: Arrival) -> Partial:
        return Partial({}, self.column(records.frame))

    def fold(self, partials: Partial, groups: Groups) -> Partial:
        return Partial({}, self.values(partials).take(groups.firsts))

    def values(self, partials: Partial) -> Column:
        assert partials.values is not None
        column = partials.values.with_type(self.result.type)
        if column.form == "json" and not self.result.json:  # beside JSON's values, a null marker is held as a string
            return column.with_values(column.raw().patched(column.unmarked_cells().is_null(), "null"))
        return column


@dataclass(frozen=True)
class Chosen:
    """The value of one of the group's records: `min` and `max` choose by the value, `first` and `last` by the order."""

    name: str
    argument: Argument
    function: str

    @property
    def result(self) -> Field:
        return replace(self.argument.field, name=self.name)

    def start(self, records: Arrival) -> Partial:
        column = self.argument.column(records.frame)
        state: dict[str, NDArray[Any]] = {"valid": has_value(column)}
        if self.function in ("min", "max"):
            self.argument.check_order(records.frame, column)
        elif records.times is not None:
            state |= {"time": records.times, "input": np.full(len(column), records.input, np.int32)}
        return Partial(state, column)

    def fold(self, partials: Partial, groups: Groups) -> Partial:
        state, column = partials.state, self._column(partials)
        if not len(column):  # the one group of no records
            return Partial({"valid": np.zeros(groups.size, np.bool_)}, Column.absent(groups.size))
        if self.function in ("min", "max"):
            ranks = self.argument.order(column)
            criteria = [ranks if self.function == "max" else -ranks, -np.arange(len(column))]
        else:
            order = [*(state[name] for name in ("time", "input") if name in state), np.arange(len(column))]
            criteria = order if self.function == "last" else [-each for each in order]
            criteria[:0] = [state["time"] != NO_TIME] if "time" in state else []
        places = _best(groups, [state["valid"], *criteria])
        return Partial({name: values[places] for name, values in state.items()}, column.take(places))

    def values(self, partials: Partial) -> Column:
        """A null marker is not passed on."""
        column, null = self._column(partials), ~partials.state["valid"]
        if column.form == "stored" or not null.any():
            return column
        return column.with_values(column.raw().patched(null, "null" if column.form == "json" else None))

    def _column(self, partials: Partial) -> Column:
        assert partials.values is not None
        return partials.values.with_type(self.argument.field.type)


def _best(groups: Groups, criteria: Sequence[NDArray[Any]]) -> Ints:
    """For each group, the place that is greatest by the first criterion, and then by the next. The last has no ties."""
    places, numbers = np.arange(len(groups.numbers)), groups.numbers
    for criterion in criteria:
        values = criterion if len(places) == len(criterion) else criterion[places]
        if (lowest := values.min()) != values.max():
            values = values.view(np.int8) if values.dtype == np.bool_ else values
            np.maximum.at(best := np.full(groups.size, lowest, values.dtype), numbers, values)
            kept = np.flatnonzero(values == best[numbers])
            places, numbers = places[kept], numbers[kept]
    chosen = np.empty(groups.size, np.int64)
    chosen[numbers] = places
    return chosen
