"""The keys that `matching` describes, for records that have columns."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streammerge.records import key_parts, strings
from streammerge.records.array_keys import ArrayKeys
from streammerge.records.column_keyer import ColumnKeyer
from streammerge.records.key_parts import Encoded
from streammerge.records.keyer import Misfit
from streammerge.records.keys import Keys
from streammerge.records.matching import Finder, MatchKeyer
from streammerge.records.rows import Rows
from streammerge.records.strings import BINARY, STRING, Array, Ints


def _spellings(keyer: ColumnKeyer, rows: Rows) -> list[Array]:
    """For each part that is ordered by a detected type, its text. A plain integer needs none."""
    suffixes, needed = [], False
    for each in keyer.bound:
        comparison = each.comparison
        if comparison.untyped and not comparison.by_text:
            suffix = pa.nulls(len(rows), STRING)
            if comparison.type and comparison.type.kind != "text":
                text = key_parts.key_text(each.column(rows), each.part)
                plain = key_parts.plain_integers(text)
                if plain.false_count:
                    suffix, needed = key_parts.escaped(pc.if_else(plain, strings.NULL, text)), True
            suffixes.append(suffix)
    return [strings.with_end(suffix.fill_null(""), 0, "\x00") for suffix in suffixes] if needed else []


def match_keys(keyer: MatchKeyer, rows: Rows) -> tuple[Keys, Keys, list[Misfit]]:
    plain = keyer.plain
    assert isinstance(plain, ColumnKeyer)
    parts, misfits = plain.encode(rows)
    spellings = _spellings(plain, rows) if keyer.in_order else []
    if keyer.nulls_match or not any(part.values.null_count for part in parts):
        ordering = plain.combine(parts)
        if keyer.in_order and not keyer.nulls_match and len(rows):
            keyer.previous = _encoded(plain, [Encoded(part.values.slice(len(rows) - 1)) for part in parts])
        return ordering, plain.combine(parts, *spellings) if spellings else ordering, misfits
    encoded = _encoded(plain, parts)
    null = np.logical_or.reduce([strings.to_mask(part.values.is_null()) for part in parts])
    places = pc.if_else(null, strings.NULL, encoded) if keyer.in_order else pa.nulls(len(rows), STRING)
    if keyer.previous is not None:
        places = pa.concat_arrays([keyer.previous, places])
    places = pc.fill_null_forward(places.view(BINARY)).view(STRING)[-len(rows) :].fill_null("\x00")
    keyer.previous = pa.concat_arrays([places[-1:]]) if keyer.in_order else None
    serials = np.zeros(len(rows), [("mark", "u1"), ("side", "u1"), ("count", ">u8"), ("end", "u1")])
    serials["mark"], serials["side"], serials["end"] = 0xFF, keyer.side, 1
    serials["count"] = keyer.nulls_seen + np.arange(len(rows))
    keyer.nulls_seen += len(rows)
    unique = strings.from_offsets(serials.view(np.uint8), np.arange(len(rows) + 1) * serials.itemsize)
    matching = pc.if_else(null, strings.joined(places, unique), strings.joined(encoded, *spellings))
    return ArrayKeys.of_bytes(places), ArrayKeys.of_bytes(matching), misfits


def _encoded(keyer: ColumnKeyer, parts: list[Encoded]) -> Array:
    return strings.joined(*(part.as_bytes(each.part) for each, part in zip(keyer.bound, parts, strict=True)))


class CountedFinder:
    """For integers with few gaps, as serial numbers have: a table of how many keys lie below each."""

    def __init__(self, keys: ArrayKeys) -> None:
        self._keys = keys
        self._low, self._high = int(keys.values[0]) - 1, int(keys.values[-1]) + 1
        counts = np.bincount(keys.values - (self._low - 1), minlength=self._high - self._low + 2)
        self._below = np.cumsum(counts, out=counts)

    @staticmethod
    def suits(keys: ArrayKeys) -> bool:
        if keys.values.dtype != np.int64 or not len(keys):
            return False
        low, high = int(keys.values[0]), int(keys.values[-1])
        return high - low < 2 * len(keys) and max(-low, high) < 1 << 62

    def __call__(self, wanted: Keys) -> tuple[Ints, Ints]:
        assert isinstance(wanted, ArrayKeys)
        if wanted.values.dtype != np.int64:
            return self._search(wanted)
        places = wanted.values.clip(self._low, self._high) - self._low
        return self._below.take(places), self._below[1:].take(places)

    @cached_property
    def _search(self) -> "ArrayFinder":
        return ArrayFinder(self._keys)


def array_finder(keys: Keys) -> Finder:
    assert isinstance(keys, ArrayKeys)
    return CountedFinder(keys) if CountedFinder.suits(keys) else ArrayFinder(keys)


class ArrayFinder:
    def __init__(self, keys: ArrayKeys) -> None:
        starts = keys.starts()
        self._bounds = np.append(starts, len(keys))
        self._distinct = keys if len(starts) == len(keys) else keys.take(starts)
        self._widened = self._distinct.values

    def __call__(self, wanted: Keys) -> tuple[Ints, Ints]:
        assert isinstance(wanted, ArrayKeys)
        if not len(self._distinct):
            return np.zeros(len(wanted), np.int64), np.zeros(len(wanted), np.int64)
        known, needles, cut = self._comparable(wanted)
        if wanted.first_disorder() is None:
            places = np.searchsorted(known, needles)
        else:  # a search in order stays in the cache
            order = wanted.order()
            places = np.empty(len(wanted), np.int64)
            places[order] = np.searchsorted(known, needles[order])
        found = known[np.minimum(places, len(known) - 1)] == needles
        if cut is not None:
            places, found = places + (found & cut), found & ~cut
        return self._bounds[places], self._bounds[places + found]

    def _comparable(self, wanted: ArrayKeys) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Both in the known keys' own form, so that those are not copied. Also which needles that cut short."""
        if self._distinct.values.dtype == wanted.values.dtype:
            return self._distinct.values, wanted.values, None
        if self._widened.dtype == np.int64:
            self._widened = self._distinct.widened()
        whole = wanted.widened()
        needles = whole.astype(self._widened.dtype)
        return self._widened, needles, needles != whole
