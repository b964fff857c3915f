"""Records to entries, entries to one for each group, and those to the group's records. All of this blocks."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from streammerge.expressions.compile import Compiled, Condition
from streammerge.operations.group.aggregates import Aggregate, Arrival, Chosen, Count, Partial
from streammerge.operations.group.checking import hidden_name
from streammerge.operations.group.periods import Periods
from streammerge.records.batch import Batch
from streammerge.records.keys.entries import Groups, KeyState, entries, keys_in, state_in
from streammerge.records.keys.keys import Keys
from streammerge.records.origin import Origin
from streammerge.records.rows.table_rows import TableRows
from streammerge.records.schema.column import Column
from streammerge.structs import dataclass

Result = str | Compiled  # a column of the output is an aggregate, by its name, or is computed from some


@dataclass(frozen=True)
class Aggregation:
    """An entry has the arrays of every aggregate in its state, and their values as its record."""

    PERIOD: ClassVar = "period"  # as a result, and in the state

    aggregates: Mapping[str, Aggregate]
    periods: Periods | None
    results: Mapping[str, Result]
    conditions: Sequence[Condition]

    @property
    def terms(self) -> list[str]:
        """What its entries mean, in words. Those that were made on other terms cannot be folded with its own."""
        terms = [f"periods in {self.periods.zone}"] if self.periods else []
        for name, each in self.aggregates.items():
            type = each.argument.field.type if isinstance(each, Count) and each.argument and each.distinct else None
            declared = f" of {type}" if type and type.basis == "declared" else ""
            terms.append(name + declared)
        return terms

    @property
    def families(self) -> dict[str, str]:
        """Of the values that entries hold, by aggregate, as far as they are known."""
        types = {name: each.result.type for name, each in self.aggregates.items() if isinstance(each, Chosen)}
        return {name: type.family or "text" for name, type in types.items() if type and type.basis != "blank"}

    def start(self, records: Arrival, keys: Keys, state: KeyState, origin: Origin) -> Batch:
        """`state` has the records' periods, if there are any."""
        return _entries(keys, state, {name: each.start(records) for name, each in self.aggregates.items()}, origin)

    def fold(self, some: Batch) -> Batch:
        groups = Groups.of(keys := keys_in(some))
        if groups.size == len(some):
            return some
        state = {self.PERIOD: state_in(some)[self.PERIOD][groups.firsts]} if self.periods else {}
        return _entries(keys.take(groups.firsts), state, self.folded(some, groups), some.origin.take(groups.firsts))

    def folded(self, some: Batch, groups: Groups) -> dict[str, Partial]:
        return {name: each.fold(_partial(some, name), groups) for name, each in self.aggregates.items()}

    def of_no_records(self, none: Batch, keys: Keys, origin: Origin) -> Batch:
        """The one entry that there is without a key."""
        return _entries(keys, {}, self.folded(none, Groups(np.zeros(0, np.int64), np.zeros(1, np.int64))), origin)

    def _values(self, groups: Batch) -> dict[str, Column]:
        values = {self.PERIOD: self.periods.column(state_in(groups)[self.PERIOD])} if self.periods else {}
        return values | {name: each.values(_partial(groups, name)) for name, each in self.aggregates.items()}

    def as_it_stands(self, groups: Batch) -> Batch:
        """With a field for each part of the key and each aggregate, so that a reject loses nothing."""
        return Batch(TableRows(self._values(groups), len(groups)), groups.origin)

    def records(self, groups: Batch) -> Batch:
        """Of folded entries, those that meet the conditions."""
        values = self._values(groups)
        known = {hidden_name(name): column for name, column in values.items()}
        known |= {name: values[result] for name, result in self.results.items() if isinstance(result, str)}
        rows = TableRows(known, len(groups))
        computed = {name: each.evaluate(rows, rows) for name, each in self.results.items() if not isinstance(each, str)}
        kept = Batch(TableRows(known | computed, len(groups)), groups.origin)
        for condition in self.conditions:
            kept = kept.take(np.flatnonzero(condition.holds(kept.rows, kept.rows))) if kept else kept
        return kept.with_rows(TableRows({name: kept.rows.column(name) for name in self.results}, len(kept)))


def records_in(groups: Batch) -> int:
    """How many these entries stand for."""
    return int(_partial(groups, "count()").state["count"].sum())


def _entries(keys: Keys, state: KeyState, partials: Mapping[str, Partial], origin: Origin) -> Batch:
    arrays = {f"{part} of {name}": array for name, each in partials.items() for part, array in each.state.items()}
    columns = {name: _held(each.values) for name, each in partials.items() if each.values is not None}
    return entries(keys, {**state, **arrays}, Batch(TableRows(columns, len(keys)), origin))


def _held(column: Column) -> Column:
    """It keeps nothing else of its records alive."""
    return column.with_values(column.source).compact()


def _partial(some: Batch, name: str) -> Partial:
    parts = ((*key.partition(" of "), array) for key, array in state_in(some).items())
    state = {part: array for part, _, owner, array in parts if owner == name}
    return Partial(state, some.rows.column(name) if name in some.rows.fields() else None)
