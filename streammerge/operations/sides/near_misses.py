"""Telling the user, once for each field, of values that differ in a way that an option would overlook."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import field
from itertools import product
from typing import Any, cast

import numpy as np

from streammerge.errors import shown
from streammerge.kernel import order
from streammerge.kernel.binding import Ints
from streammerge.kernel.texts import Texts, joined
from streammerge.kernel.values import INTEGERS, MARKER, classified
from streammerge.messages import mention, say, strung
from streammerge.operations.step import Step
from streammerge.records.arrays.arrow import is_
from streammerge.records.batch import Batch
from streammerge.records.keys.array_keys import ArrayKeys
from streammerge.records.keys.column_keyer import ColumnKeyer
from streammerge.records.keys.keyer import Keyer
from streammerge.records.schema.column import Column
from streammerge.records.schema.folding import Folding, look
from streammerge.records.schema.meaning import have_one_skeleton, skeletons
from streammerge.records.schema.remedies import epoch_of, notations_of
from streammerge.records.schema.scalars import read_value
from streammerge.records.schema.stored import integers_of
from streammerge.records.schema.types import Spelling, Type
from streammerge.structs import dataclass

log = logging.getLogger("streammerge")

KEYS_KEPT = 50_000  # of each side's first keys, and as many of its first unpaired ones
_PAIRS_TRIED = 1000  # at a time, of those with one skeleton
_FOLDINGS = sorted((Folding(*flags) for flags in product((False, True), repeat=3)), key=lambda each: len(each.names))
_OVERLOOKED = {"trim": "outer spaces", "ignore-case": "letter case", "normalize": "Unicode form"}


@dataclass(frozen=True)
class Sides:
    """One field, as two inputs have it."""

    field: str
    inputs: Sequence[str]
    types: Sequence[Type | None]
    folding: Folding

    def near_miss(self, a: Texts, b: Texts) -> str | None:
        """What to say of the first of these unequal pairs that an option would make equal."""
        if not (alike := have_one_skeleton(a, b)).any():
            return None
        alike &= ~(classified(a).among(*INTEGERS) & classified(b).among(*INTEGERS) & a.differ(b))
        chosen = np.flatnonzero(alike)[:_PAIRS_TRIED]
        for pair in zip(a.take(chosen).to_strings(), b.take(chosen).to_strings(), strict=True):
            if why := self._only_spelling(*pair):
                return say("{} {}.", self._example(*pair), why)
        return None

    def marker_for_null(self, a: Texts, b: Texts) -> str | None:
        """What to say if NULL or its like is text on one side, where the other has no value."""
        for side, (own, other) in enumerate([(a, b), (b, a)]):
            if (nulls := other.nulls()) is not None and (found := nulls & classified(own).among(MARKER)).any():
                marker, input = (own[int(found.argmax())] or b"").decode(), self.inputs[side]
                return say(
                    "{} in {} is text, and the other input has no value there. To read it as null, add {--null:{}}.",
                    marker,
                    input,
                    marker,
                    about=input,
                )
        return None

    def mismatch(self, a: Texts, b: Texts) -> str | None:
        """What to say if the two sides hold different things. These are values that are not equal."""
        holds = [_holdings(type) for type in self.types]
        if not all(holds) or holds[0] == holds[1] or any(side.is_null().all() for side in (a, b)):
            return None
        if "text" in holds and any(type and (type.spelling.quoted or type.is_code) for type in self.types):
            return None
        examples = [(side[int(side.is_null().argmin())] or b"").decode() for side in (a, b)]
        if examples[0] == examples[1]:  # as in a match, where the amounts have kept them apart
            return None
        other = int(not any(word in holds[0] for word in ("text", "notation")))
        family = next((type.family for type in self.types if type and type.family), None)
        if {"numbers", "dates"} == set(holds):
            other = holds.index("numbers")
            declared = str(epoch_of(examples[other]))
        elif {"numbers", "booleans"} == set(holds):
            other, declared = holds.index("numbers"), "bool"
        else:
            declared = str(notations_of(examples[other], family)[0]) if family else "text"
        return f"{self._example(*examples)} differ, as one input has {holds[0]} and the other {holds[1]}. " + say(
            "If they are the same thing, declare it, as in {}.", self._option(declared, other)
        )

    def _only_spelling(self, a: str, b: str) -> str | None:
        if a == b:
            spellings = {
                (type.spelling.format, type.spelling.way != "plain" and type.spelling.notation, type.spelling.zone)
                for type in self.types
                if type
            }
            if len(spellings) > 1:  # the inputs mean different things by it
                return None
            return "differ only in that one is a string. To compare their values, add " + self._option("decimal")
        if self.folding.apply(a) == self.folding.apply(b):
            return None
        for extra in _FOLDINGS[1:]:
            if (self.folding | extra).apply(a) == (self.folding | extra).apply(b):
                what = " and ".join(map(_OVERLOOKED.__getitem__, extra.names))
                return f"differ only in {what}. To overlook that, add " + strung(
                    " ", (mention(f"--{name}") for name in extra.names)
                )
        return self._one_number(a, b) or _look_alike(a, b)

    def _one_number(self, a: str, b: str) -> str | None:
        if any(type and type.basis == "declared" for type in self.types):
            return None
        for marks in [(None, None), (".", "."), (",", ","), (None, ","), (",", None)]:
            try:
                first, second = (
                    read_value(v, Type("decimal", Spelling(mark))) for v, mark in zip((a, b), marks, strict=True)
                )
            except ValueError:
                continue
            if first == second and marks == (None, None):
                return "differ only in zeros or a sign. To read them as numbers, add " + self._option("decimal")
            if first == second:
                side = None if marks[0] == marks[1] else marks.index(",")
                option = self._option(f"decimal({marks[side or 0]})", side)
                return "may be one number in two notations. To read them so, add " + option
        return None

    def _example(self, a: str, b: str) -> str:
        return f"{shown(a)} in {self.inputs[0]} and {shown(b)} in {self.inputs[1]}"

    def _option(self, type: str, side: int | None = None) -> str:
        return say("{--type:{}={}}", self.field, type, about=None if side is None else self.inputs[side])


def _look_alike(a: str, b: str) -> str | None:
    odd = [character for character in sorted(set(a) ^ set(b)) if look(character) != character]
    if not (odd and look(a) == look(b)):
        return None
    return f"only look alike, as one has U+{ord(odd[0]):04X}. Replace that character in the input"


def _holdings(type: Type | None) -> str:
    if not type or type.basis == "blank":
        return ""
    noun = {"bool": "booleans", None: "text"}.get(type.family, f"{type.family}s")
    return f"{noun} in a notation that has to be declared" if type.spelling.way == "unread" else noun


@dataclass
class _Keys:
    """Some of one side's keys: for each batch, a column for each part of the key."""

    batches: list[list[Texts | Ints]] = field(default_factory=list)
    count: int = 0

    def add(self, columns: list[Texts | Ints]) -> None:
        if self.count < KEYS_KEPT and len(columns[0]):
            self.batches.append(columns)
            self.count += len(columns[0])
        if len(self.batches) > 64:  # a live input's are tiny
            parts = cast("list[list[Ints]]", zip(*self.batches, strict=True))
            self.batches = [[*map(np.concatenate, parts)] if self.integers else [e.compact() for e in self.columns()]]

    @property
    def integers(self) -> bool:
        return not any(isinstance(column, Texts) for batch in self.batches for column in batch)

    def columns(self) -> list[Texts]:
        def spelt(column: Texts | Ints) -> Texts:
            return column if isinstance(column, Texts) else Texts.of(map(str, column.tolist()))

        return [Texts.concat(list(map(spelt, part))) for part in zip(*self.batches, strict=True)]


@dataclass
class NearMisses:
    """Keys are sought among a bounded number from each side, so in a large input a rare near miss can go unsaid."""

    key: Sequence[Sides] = ()  # empty if the keys are Python objects
    said: dict[str, str] = field(default_factory=dict)  # by field
    _seen: tuple[_Keys, _Keys] = field(default_factory=lambda: (_Keys(), _Keys()))
    _unpaired: tuple[_Keys, _Keys] = field(default_factory=lambda: (_Keys(), _Keys()))
    _looked_at: int = 0

    def note(self, name: str, message: str) -> None:
        if name not in self.said:
            self.said[name] = message
            log.warning("%s", message)

    def see(self, side: int, keyer: ColumnKeyer, batch: Batch, unpaired: Ints) -> None:
        def texts(some: Batch) -> list[Texts | Ints]:
            first, keys = keyer.bound[0], some.keys
            numeric = first.comparison.by_text or (first.type and first.type.kind == "decimal")
            if (
                numeric
                and len(keyer.bound) == 1
                and not first.part.descending
                and isinstance(keys, ArrayKeys)
                and not isinstance(keys.values, Texts)
            ):
                return [keys.values.copy()]
            return [_as_kept(each.column(some.rows)) for each in keyer.bound]

        if room := max(KEYS_KEPT - self._seen[side].count, 0):
            self._seen[side].add(texts(batch.slice(0, room)))
        if len(unpaired := unpaired[: max(KEYS_KEPT - self._unpaired[side].count, 0)]):
            self._unpaired[side].add(texts(batch.take(unpaired)))

    @property
    def due(self) -> bool:
        """A run that may never end looks at its keys whenever it has twice as many unpaired ones."""
        return sum(keys.count for keys in self._unpaired) > 2 * self._looked_at

    def look_at_keys(self) -> None:
        """Blocks."""
        self._looked_at = sum(keys.count for keys in self._unpaired)
        for side, (lone, others) in enumerate(zip(self._unpaired, reversed(self._seen), strict=True)):
            others = _Keys([*self._unpaired[1 - side].batches, *others.batches])
            if not (lone.batches and others.batches) or (lone.integers and others.integers):
                continue
            own, other = lone.columns(), others.columns()
            self._say_of_keys(side, alike_pairs(own, other), list(zip(own, other, strict=True)))

    def example(self, side: int) -> str | None:
        """A key of one side."""
        keys = _Keys(self._seen[side].batches[:1])
        return ", ".join(shown(column.slice(0, 1).to_strings()[0]) for column in keys.columns()) or None

    def merge(self, other: NearMisses) -> None:
        """Add what one range of a cluster has seen. The keys of all the ranges are looked at together."""
        self.key, of_keys = other.key, {part.field for part in other.key}
        for name, message in other.said.items():
            if name not in of_keys:
                self.note(name, message)
        for own, more in zip((*self._seen, *self._unpaired), (*other._seen, *other._unpaired), strict=True):
            for columns in more.batches:
                own.add(columns)

    def _say_of_keys(self, side: int, near: list[tuple[Texts, Texts]], every: list[tuple[Texts, Texts]]) -> None:
        step = -1 if side else 1
        for part, (a, b), whole in zip(self.key, near, every, strict=True):
            unequal = a.differ(b)
            if len(self.key) > 1 and unequal.any():  # a value that both sides have is not why its key is unpaired
                known = set(whole[1].to_list())
                unequal = unequal & np.array([each not in known for each in a.to_list()])
            found = part.near_miss(*[a.filter(unequal), b.filter(unequal)][::step]) or part.mismatch(*whole[::step])
            if found:
                self.note(part.field, f"keys miss each other in {shown(part.field)}: " + found)


class KeyWatch:
    """Shows the keys of a step's two sides to its `NearMisses`."""

    def __init__(self, step: Step[Any, Any], keyers: Sequence[Keyer | None], key: str = "key") -> None:
        """`keyers` are those of the step's `key`, for each side's records as the operator has them."""
        self.near_misses, self._key = NearMisses(), key
        self._step, self._run, self._endless = step, step.run, step.schema.endless
        self._keyers = [keyer for keyer in keyers if isinstance(keyer, ColumnKeyer)]

    def see(self, side: int, batch: Batch | None, unpaired: Ints) -> None:
        if batch and self._keyers:
            self.near_misses.see(side, self._keyers[side], batch, unpaired)
            if self._endless and self.near_misses.due:
                self._look()

    async def end(self) -> None:
        if self._keyers:
            await self._run.compute(self._look)

    def _look(self) -> None:
        names = [input.name for input in self._step.schemas]
        self.near_misses.key = [
            Sides(a.part.field, names, [a.own_type(), b.own_type()], a.part.folding)
            for a, b in zip(*self._step.keys[self._key].bound.parts, strict=True)
        ]
        self.near_misses.look_at_keys()


def _as_kept(column: Column) -> Texts | Ints:
    """Stored integers have only one spelling, so they can never nearly match each other."""
    if column.form == "stored" and is_.is_signed_integer(column.arrow) and not column.values.null_count:
        return integers_of(column.values).copy()
    return column.present_cells().compact()


def alike_pairs(own: list[Texts], others: list[Texts]) -> list[tuple[Texts, Texts]]:
    """For each part of the key, the values of records on the two sides whose keys have the same skeleton."""

    def in_order(columns: list[Texts]) -> tuple[Ints, Texts]:
        """By skeleton and then by text, so that the example does not depend on how the keys came."""
        whole = np.flatnonzero(~np.logical_or.reduce([column.is_null() for column in columns]))
        skeleton = joined(*(piece for column in columns for piece in (skeletons(column), "\x01"))).take(whole)
        ordered = order.sort(joined(skeleton, *(column.take(whole) for column in columns)))
        return whole[ordered], skeleton.take(ordered)

    (here, wanted), (there, known) = in_order(own), in_order(others)
    picks = []
    # 1, 10 and 100 have one skeleton, so each of the other side's keys is tried, and each of this side's.
    for first, second, step in ((wanted, known, 1), (known, wanted, -1)):
        starts, stops = order.find(second, first, None)
        picks.append((np.flatnonzero(starts < stops), starts[starts < stops])[::step])
    in_own, in_others = map(np.concatenate, zip(*picks, strict=True))
    return [(a.take(here[in_own]), b.take(there[in_others])) for a, b in zip(own, others, strict=True)]
