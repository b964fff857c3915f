"""The members of JSON objects as one sparse table, whose size does not depend on how many names there are."""

from collections.abc import Mapping

import numpy as np
import orjson

from streammerge.kernel import json
from streammerge.kernel.binding import Ints, Mask
from streammerge.kernel.texts import Texts, joined
from streammerge.records.rows.shaped import json_default
from streammerge.records.schema.shape import Shape
from streammerge.structs import cached_property


class Members:
    """The nth member is of record `records[n]`, has the name `names[fields[n]]`, and has the value `values[n]`."""

    def __init__(self, objects: Texts) -> None:
        widths, quoted, self.values = json.members(objects)
        self.count = len(objects)
        self.records = np.repeat(np.arange(self.count), widths)
        spellings, distinct = quoted.numbered()
        places: dict[str, int] = {}  # one name may be spelt with escapes and without
        numbers = [places.setdefault(name, len(places)) for name in json.texts(distinct).to_strings()]
        self.fields: Ints = spellings if len(places) == len(numbers) else np.array(numbers)[spellings]
        self.places: Mapping[str, int] = places
        self.names = list(places)

    @cached_property
    def by_field(self) -> Ints:
        """The members in the order of their fields. Of a name that one record repeats, only the last counts."""
        order = np.argsort(self.fields.astype(np.min_scalar_type(len(self.names))), kind="stable")
        repeated = np.diff(self.fields[order] * self.count + self.records[order], append=-1) == 0
        return order[~repeated] if repeated.any() else order

    @cached_property
    def _bounds(self) -> list[int]:
        return [0, *np.cumsum(np.bincount(self.fields[self.by_field], minlength=len(self.names))).tolist()]

    def of(self, name: str | None) -> Ints:
        """The members with this name, in the order of their records."""
        place = None if name is None else self.places.get(name)
        return self.by_field[:0] if place is None else self.by_field[self._bounds[place] : self._bounds[place + 1]]

    def column(self, name: str) -> Texts:
        """A value for each record, which is null where the record lacks the field."""
        values = self.values.take(members := self.of(name))
        return (
            values
            if len(values) == self.count
            else Texts.repeat(None, self.count).patched(self.records[members], values)
        )

    def counts(self, names: Mask) -> Ints:
        """How many of the chosen names each record has."""
        return np.bincount(self.records[self.by_field[names[self.fields[self.by_field]]]], minlength=self.count)

    def shaped(self, shape: Shape) -> Texts:
        """Lines that have the slots in their order, and then any extras in their own."""
        slots, extras = shape.slots, shape.extra_sources(self.names)
        padded = np.flatnonzero([slot.name in shape.padded for slot in slots])
        # For each member to be written: its name's place in `names`, and its value's place in `values`.
        names = [*(slot.name for slot in slots), *extras]
        sources = list(map(self.of, [*(slot.source for slot in slots), *extras.values()]))
        members = np.concatenate([self.by_field[:0], *sources])
        named = np.repeat(np.arange(len(names)), list(map(len, sources)))
        records = np.concatenate([np.repeat(np.arange(self.count), len(padded)), self.records[members]])
        named = np.concatenate([np.tile(padded, self.count), named])
        valued = np.concatenate([np.tile(len(self.values) + np.arange(len(padded)), self.count), members])
        values = Texts.concat([self.values, Texts.of(json_default(slots[place]) for place in padded.tolist())])
        # A slot's default is sorted just before the record's own value, if there is one, and gives way to that.
        ranks = records * (len(slots) + len(values)) + np.where(named < len(slots), named, len(slots) + valued)
        order = np.argsort(ranks, kind="stable")
        order = order[np.diff(ranks[order], append=-1) != 0]
        labels = Texts.of(b"," + orjson.dumps(name) + b":" for name in names).take(named[order])
        firsts = np.searchsorted(records[order], np.arange(self.count + 1))
        bodies = joined(labels, values.take(valued[order])).grouped(firsts)
        return joined("{", bodies.patched(bodies.sizes == 0, ",").cut(1, 0), "}\n")
