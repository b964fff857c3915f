"""A key while its step runs. Keys that have been made must stay good, so the type of its order is settled only once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

from streammerge.errors import UsageError, shown
from streammerge.messages import say
from streammerge.operations.inputs.binding_keys import BoundKey
from streammerge.operations.operation import Key
from streammerge.records.keys.keyer import Keyer, ObjectKeyer
from streammerge.records.keys.keyspec import KeyPart
from streammerge.records.schema.folding import Folding
from streammerge.records.schema.types import DATES, TEXT
from streammerge.runtime.state import Scope

if TYPE_CHECKING:
    from streammerge.records.keys.bound_part import BoundPart
    from streammerge.records.keys.column_keyer import ColumnKeyer


class Keying:
    def __init__(self, bound: BoundKey, scope: Scope) -> None:
        self.bound = bound
        self.comparisons = [replace(each) for each in bound.comparisons]
        self.changed = False  # since the last checkpoint
        self.is_recoded = False  # so that a key of the last checkpoint may differ from the one that its value now gets
        self._object_keyers: dict[object, ObjectKeyer] = {}
        self._shared: ColumnKeyer | None = None
        if bound.comparisons:
            scope.keep("key", self)

    def keyer(self, index: int, bound: BoundKey | None = None) -> Keyer:
        """For the records of one input, under its own names. It may be of another binding of the same key."""
        bound = bound or self.bound
        return self._column_keyer(bound.parts[index]) if bound.comparisons else self._object_keyer(bound.keys[index])

    def shared_keyer(self) -> Keyer:
        """For records that have the step's layout."""
        if not self.comparisons:
            return self._object_keyer(self.bound.keys[0])
        self._shared = self._shared or self._column_keyer(self.bound.shared)
        return self._shared

    def rebind(self, bound: BoundKey, *, has_keys: bool) -> None:
        """A record that does not fit a type that has been settled is a bad one."""
        for own, new in zip(self.comparisons, bound.comparisons, strict=False):
            were_integers = own.by_text and bound.purpose == "tell apart" and new.type and new.type.family == "number"
            if not has_keys or (own.type is None and not own.by_text) or were_integers:
                own.take_from(new)
        for before, after in (
            zip(self.bound.parts, bound.parts, strict=False) if has_keys and bound.folding is not None else ()
        ):
            for old, part in zip(before, after, strict=True):
                _refuse_other_reading(old, part)
        self.bound = bound
        if self._shared:
            self._shared.rebind(self._settled(bound.shared))

    def renew(self, keyer: Keyer, index: int) -> None:
        """Bring an input's keyer up to the latest binding."""
        if self.comparisons:
            cast("ColumnKeyer", keyer).rebind(self._settled(self.bound.parts[index]))

    def _settled(self, parts: Sequence[BoundPart]) -> list[BoundPart]:
        return [replace(part, comparison=own) for part, own in zip(parts, self.comparisons, strict=True)]

    def identity(self, index: int) -> str:
        """Differs between runs if an input's keys would. A detected type is left out, since that is saved."""
        if not self.comparisons:
            return ""
        declared = (not each.untyped and each.type and each.type.kind for each in self.comparisons)
        spellings = (
            f"{each.part} {each.own_type().spelling.format} {each.field_type.spelling.zone}"
            for each in self.bound.parts[index]
        )
        return repr([*spellings, *declared, *self.bound.nulls])

    @property
    def is_by_date(self) -> bool:
        return any(each.type and each.type.kind in DATES for each in self.comparisons[:1])

    def check_at_end(self) -> None:
        for keyer in self._object_keyers.values():
            keyer.check_fields_were_seen()

    def _column_keyer(self, parts: Sequence[BoundPart]) -> ColumnKeyer:
        from streammerge.records.keys.column_keyer import ColumnKeyer

        return ColumnKeyer(self._settled(parts), self.bound.purpose == "count")

    def _object_keyer(self, key: Key | None) -> Keyer:
        parts, function = (key, None) if isinstance(key, tuple) else ((), key)
        whole = KeyPart("key", folding=self.bound.folding or Folding())
        keyer = ObjectKeyer(parts, function, self.bound.purpose == "count", whole)
        return self._object_keyers.setdefault(parts or id(key), keyer)

    def snapshot(self) -> list[dict[str, Any]]:
        return [
            {
                "field": bound.part.field,
                "part": str(bound.part),
                "type": each.type,
                "untyped": each.untyped,
                "by_text": each.by_text,
                "nulls": list(self.bound.nulls),
                "markers": list(each.markers),
                "readings": self._readings(index),
            }
            for index, (bound, each) in enumerate(zip(self.bound.shared, self.comparisons, strict=True))
        ]

    def _readings(self, index: int) -> dict[str, str]:
        """By input, what is declared of it that decides which value the text of one part spells."""
        types = zip(self.bound.inputs, (own[index].own_type() for own in self.bound.parts), strict=True)
        return {
            name: f"{type.spelling.format or ''} {type.spelling.zone if type.family == 'date' else ''}"
            for name, type in types
            if type.basis != "blank"
        }

    def restore(self, saved: Sequence[Mapping[str, Any]]) -> None:
        """A declared type outranks a saved one, which stands only for the field that it was detected in."""
        fields = [each.part.field for each in self.bound.shared]
        is_same_key = len(saved) == len(fields) and all(
            each["field"] == name for each, name in zip(saved, fields, strict=True)
        )
        for comparison, each in zip(self.comparisons, saved, strict=False) if is_same_key else ():
            may_have_been_markers = each["type"] == TEXT and each["nulls"] != self.bound.nulls
            if comparison.untyped and (each["type"] or each["by_text"]) and not may_have_been_markers:
                comparison.take_from(type(comparison)(each["type"], each["untyped"], each["by_text"]))
            comparison.note(each.get("markers", ()))
        now = self.snapshot()
        self.changed = list(map(_order, saved)) != list(map(_order, now))
        self.is_recoded = any(map(_is_recoded, saved, now))


def _order(part: Mapping[str, Any]) -> list[Any]:
    return [part[name] for name in ("field", "part", "type", "untyped", "by_text", "nulls")]


def _is_recoded(old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    """Whether the same text may get another key. An input that has only come or gone changes none."""
    if not (old["type"] or old["by_text"]):
        return False
    is_respelt = any(new["readings"].get(name, before) != before for name, before in old.get("readings", {}).items())
    is_newly_declared = old["untyped"] and not (new["untyped"] or old["by_text"])
    return _coding(old) != _coding(new) or is_newly_declared or is_respelt


def _coding(part: Mapping[str, Any]) -> tuple[str, str]:
    """Plain integers have one encoding, whether they are matched by their text or by their values."""
    return part["part"], "number" if part["by_text"] else part["type"] and part["type"].family


def _refuse_other_reading(old: BoundPart, new: BoundPart) -> None:
    has_fractions = old.field_type.basis != "blank" and old.field_type.measures.scale
    if has_fractions and old.reading and new.reading and old.reading.keeps_zeros != new.reading.keeps_zeros:
        name = new.part.field
        raise UsageError(
            f"the key {shown(name)} proves to be in two notations, and its first values have been matched as text.",
            say("Give its type, as in {--type:{}=decimal}.", name),
        )
