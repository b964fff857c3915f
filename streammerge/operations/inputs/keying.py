"""Binding a key to the inputs of an operation, and settling how its parts compare."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, Literal

from streammerge.errors import UsageError, shown, suggest
from streammerge.operations.inputs.input import Input, gather
from streammerge.operations.inputs.intake import Horizon
from streammerge.operations.operation import Key
from streammerge.records.keys.keyer import Keyer, ObjectKeyer
from streammerge.records.keys.keyspec import SYNTAX, KeyPart
from streammerge.records.schema.folding import Folding
from streammerge.records.schema.layout import Field, Layout, match
from streammerge.records.schema.types import BLANK, DATES, TEXT, Type, widen
from streammerge.runtime.feed import Feed
from streammerge.runtime.state import Scope

if TYPE_CHECKING:
    from streammerge.records.keys.bound_part import BoundPart, Comparison
    from streammerge.records.keys.order_types import Shown

Purpose = Literal["order", "match", "count"]


def uses_columns(key: Key | None, feeds: Sequence[Feed]) -> bool:
    """Records from files are keyed by their text and types; Python objects alone, as Python compares them."""
    from_files = not all(feed.traits.objects for feed in feeds)
    if from_files and key is None:
        raise UsageError("this operation needs a key.", "Name its field, as in -k id.")
    return from_files and isinstance(key, tuple)


def key_names(key: Key | None) -> list[str]:
    return [part.field for part in key] if isinstance(key, tuple) else []


class Keying:
    """How all the inputs of a step compare their keys. The names of the key's fields may differ between them."""

    def __init__(
        self, scope: Scope, purpose: Purpose, key: Key | None, *, columns: bool, matching: Folding | None = None
    ) -> None:
        """`matching` is given for the two sides of a diff or a join, and says what they overlook."""
        self.purpose = purpose
        self.columns = columns
        self.comparisons: list[Comparison] = []
        self.changed = False  # since the last checkpoint
        self._scope, self._key, self._matching = scope, key, matching
        self._keys: list[tuple[Input, tuple[KeyPart, ...]]] = []  # kept while their types may yet be needed
        self._attached: dict[Input, Sequence[BoundPart]] = {}
        self._saved: Sequence[Any] = ()
        self._nulls: list[str] = []
        self._object_keyers: dict[object, ObjectKeyer] = {}

    def settle(self, keys: Sequence[tuple[Input, Key | None]]) -> None:
        """Choose the types from these inputs, which have been described. A declared type outranks a saved one."""
        if not (self.columns and isinstance(self._key, tuple)):
            return
        from streammerge.records.keys.bound_part import Comparison

        self.comparisons = [Comparison(None) for _ in self._key]
        self._scope.keep("key", self)
        self._keys = [(input, key) for input, key in keys if isinstance(key, tuple)]
        self._nulls = sorted({repr(input.feed.options.nulls) for input, _ in keys if input.feed.options} - {"None"})
        for index, comparison in enumerate(self.comparisons if self.purpose != "count" else ()):
            sides = self._sides(index)
            saved = self._saved[index] if self._saved else {}
            if saved.get("type") == TEXT and saved.get("nulls", []) != self._nulls:  # a marker may have made it text
                saved = {}
            owns = [self._key[index].type or BLANK, *(each.own_type() for _, each in sides)]
            if types := [type for type in owns if type.basis == "declared"]:
                comparison.type = Type(reduce(_widen, types).kind, basis="declared")
                self._refuse_ambiguous(sides)
            elif saved.get("type") or saved.get("by_text"):
                comparison.type, comparison.untyped, comparison.by_text = (
                    saved["type"],
                    saved["untyped"],
                    saved["by_text"],
                )
            elif self.purpose == "match":
                comparison.untyped = comparison.by_text = True
                self._refuse_unmatchable(sides)
            else:
                comparison.untyped, comparison.type = True, self._order(sides)
        self.changed |= bool(self._saved) and self._saved != self.snapshot()
        if self._matching is None and not any(input.provisional for input, _ in self._keys):
            self._keys = []

    async def settle_anew(self, input: Input) -> None:
        """A key of this input depends on more than a sample. Keys that have been made already stay good."""
        inputs = [input] if self._matching is None else [each for each, _ in self._keys]
        before = {each: [part.spelling for part in self._attached.get(each, ())] for each in inputs}
        await gather(input.run, [each.see_all() for each in inputs])
        for index, comparison in enumerate(self.comparisons if self.purpose != "count" else ()):
            sides = self._sides(index)
            if comparison.by_text:
                self._refuse_unmatchable(sides)
            elif not comparison.untyped:
                self._refuse_ambiguous(sides)
            elif self._order(sides) != comparison.type:
                for each, part in sides:
                    if before.get(each) and before[each][index].family != part.spelling.family:
                        raise _changed_part_way(each, part)
        for each, key in self._keys:
            if each in inputs and each in self._attached:
                for old, new in zip(self._attached[each], self._bind_agreed(key, each), strict=True):
                    old.spelling, old.reading, old.provisional = new.spelling, new.reading, new.provisional

    def snapshot(self) -> list[dict[str, Any]]:
        assert isinstance(self._key, tuple)
        return [
            {
                "field": part.field,
                "part": str(part),
                "type": each.type,
                "untyped": each.untyped,
                "by_text": each.by_text,
                "nulls": self._nulls,
            }
            for part, each in zip(self._key, self.comparisons, strict=True)
        ]

    def restore(self, saved: Sequence[Any]) -> None:
        assert isinstance(self._key, tuple)
        # The types that were detected stand only for the fields that they were detected in.
        same = [each.get("field", part.field) for each, part in zip(saved, self._key, strict=False)]
        self.changed = same != [part.field for part in self._key] or len(saved) != len(same)
        self._saved = () if self.changed else saved

    def attach(self, input: Input, key: Key | None, *, checks_order: bool, max_future: float | None) -> None:
        """Have an input's intake make the keys. `max_future` is for an operation that streams in key order."""
        intake = input.intake
        intake.ordered = checks_order
        if not (self.columns and isinstance(key, tuple)):
            intake.keyer = self.keyer(key, input.layout)
            return
        from streammerge.records.keys.column_keyer import ColumnKeyer

        first, bound = self.comparisons[0], self._bind_agreed(key, input)
        for each in bound if self.purpose == "order" and input.sample else ():
            if each.comparison.type is None:  # the inputs were all silent until now
                each.comparison.settle(self._order([(input, each)]))
        intake.keyer = ColumnKeyer(bound, self.purpose == "count")
        if input.provisional and (input, key) not in self._keys:
            self._keys.append((input, key))
        if input.provisional or self._matching is not None:
            self._attached[input] = bound
            input.settle = partial(self.settle_anew, input)
        # A detected type is left out, since it is settled once, perhaps by a record that is yet to come.
        shared = (not each.comparison.untyped and each.comparison.type and each.comparison.type.kind for each in bound)
        spellings = (f"{each.part} {each.own_type().format} {each.spelling.zone}" for each in bound)
        intake.keying = repr([*spellings, *shared, *self._nulls])
        if max_future and input.feed.traits.forgiving and self.purpose == "order":
            intake.horizon = Horizon(
                max_future, key[0].descending, lambda: bool(first.type and first.type.kind in DATES)
            )

    def attach_instead(self, old: Input, input: Input, key: Key | None) -> None:
        """Key an input as one that it takes the place of."""
        self._keys = [(input if each is old else each, own) for each, own in self._keys]
        try:
            self.attach(input, key, checks_order=False, max_future=None)
        finally:
            self._keys = [(old if each is input else each, own) for each, own in self._keys]
            self._attached.pop(input, None)

    def keyer(self, key: Key | None, layout: Layout | None) -> Keyer:
        """For records that have been through their intakes, and are in this layout."""
        if self.columns and isinstance(key, tuple):
            from streammerge.records.keys.column_keyer import ColumnKeyer

            return ColumnKeyer(self._bind(key, layout, None), self.purpose == "count")
        parts, function = (tuple(map(self._folded, key)), None) if isinstance(key, tuple) else ((), key)
        keyer = ObjectKeyer(parts, function, self.purpose == "count", self._folded(KeyPart("key")))
        return self._object_keyers.setdefault(parts or id(key), keyer)

    def keyer_across(self, key: Key | None, layout: Layout | None, owns: Sequence[Layout]) -> Keyer:
        """For records that each spell their fields as one of `owns` does."""
        if not (self.columns and isinstance(key, tuple) and layout):
            return self.keyer(key, layout)
        from streammerge.records.keys.column_keyer import ColumnKeyer

        bound, spellings = self._bind(key, layout, None), [match(own, layout) for own in dict.fromkeys(owns)]
        for each in bound:
            each.aliases = sorted({found.get(each.field, each.field) for found in spellings} - {each.field})
        return ColumnKeyer(bound, self.purpose == "count")

    @property
    def orders_by_time(self) -> bool:
        return any(each.type and each.type.kind == "datetime" for each in self.comparisons[:1])

    def check_at_end(self) -> None:
        for keyer in self._object_keyers.values():
            keyer.check_fields_were_seen()

    def _bind(self, key: Sequence[KeyPart], layout: Layout | None, input: Input | None) -> list[BoundPart]:
        from streammerge.records.keys.bound_part import BoundPart

        bound = []
        for part, comparison in zip(map(self._folded, key), self.comparisons, strict=True):
            field, path = locate(part.field, layout or Layout())
            own = field.type if field and not path else input.type_beyond(part.field) if input else None
            # Records of several inputs carry their own notations.
            spelling = own or BLANK if input else replace(BLANK, zone=(own or BLANK).zone, nulls=(own or BLANK).nulls)
            first, *rest = part.field.split(".") if layout is None or layout.open else [part.field]
            each = BoundPart(part, field.name if field else first, path if field else rest, comparison, spelling)
            each.provisional = bool(input and input.provisional)
            each.insists = not (input and input.feed.traits.forgiving)
            if input and input.layout and not input.feed.traits.forgiving and not (field and _has_path(each, input)):
                remedy = suggest(part.field, input.layout.names) + f" {SYNTAX}" * (":" in part.field)
                raise UsageError(f"the key {shown(part.field)} is not a field of {input.feed.name}.", remedy)
            bound.append(each)
        return bound

    def _folded(self, part: KeyPart) -> KeyPart:
        return replace(part, folding=part.folding | self._matching) if self._matching else part

    def _bind_agreed(self, key: Sequence[KeyPart], input: Input) -> list[BoundPart]:
        """With the readings by which its values match the other side's."""
        from streammerge.records.schema.meaning import agree

        bound = self._bind(key, input.layout, input)
        for index, each in enumerate(bound if self._matching is not None else ()):
            inputs, parts = zip(*self._sides(index), strict=True)
            types = _trusted_types(inputs, [part.own_type() for part in parts])
            if any(type.basis != "blank" for type in types):
                stored = [one.holds_values(part.field) for one, part in zip(inputs, parts, strict=True)]
                provisional = any(part.provisional for part in parts)
                each.reading = agree(types, stored, each.part.folding, provisional=provisional)[inputs.index(input)]
        return bound

    def _sides(self, index: int) -> list[tuple[Input, BoundPart]]:
        return [(input, self._bind(key, input.layout, input)[index]) for input, key in self._keys]

    def _order(self, sides: Sequence[tuple[Input, BoundPart]]) -> Type | None:
        from streammerge.records.keys.order_types import order_type

        # A sender's first record must not be able to stop a daemon, so the other inputs decide if they can.
        sides = [(input, each) for input, each in sides if each.insists and each.spelling.basis != "blank"] or sides
        insist = all(each.insists for _, each in sides)
        return order_type(sides[0][1].part, _shown(sides), insist=insist) if sides else None

    def _refuse_ambiguous(self, sides: Sequence[tuple[Input, BoundPart]]) -> None:
        from streammerge.records.keys.order_types import refuse_unreadable

        for (_, part), each in zip(sides, _shown(sides), strict=True):
            if part.insists and each.type.way == "ambiguous":
                refuse_unreadable(part.part, each)

    def _refuse_unmatchable(self, sides: Sequence[tuple[Input, BoundPart]]) -> None:
        """Two sides in one ambiguous notation match as text, whichever it is."""
        types = [each.spelling for _, each in sides if each.spelling.basis != "blank"]
        if len({type.family for type in types}) == 1 and len({type.notation for type in types}) > 1:
            self._refuse_ambiguous(sides)


def _shown(sides: Sequence[tuple[Input, BoundPart]]) -> list[Shown]:
    from streammerge.records.keys.order_types import Shown

    return [Shown(input.feed.name, each.own_type(), input.known.sampled or 1) for input, each in sides]


def _trusted_types(inputs: Sequence[Input], types: Sequence[Type]) -> list[Type]:
    """That a live input begins with words says little, so beside a file it is read as the file is."""
    if all(input.live for input in inputs):
        return list(types)
    pairs = zip(inputs, types, strict=True)
    return [replace(t, basis="blank") if input.live and not (t.family or t.certain) else t for input, t in pairs]


def _widen(a: Type, b: Type) -> Type:
    return widen(a, b) or a


def _changed_part_way(input: Input, each: BoundPart) -> UsageError:
    name, most = each.part.field, each.spelling.family
    return UsageError(
        f"{input.feed.name}: most values of the key {shown(name)} are {f'{most}s' if most else 'text'}, "
        "but the first ones are not, and have been ordered otherwise.",
        f"Give the key's type, as in -k {name}:text or -k {name}:decimal.",
    )


def locate(name: str, layout: Layout) -> tuple[Field | None, list[str]]:
    """The field that a key names, and the path within it."""
    steps = name.split(".")
    for count in range(len(steps), 0, -1):
        if field := layout.find(".".join(steps[:count])):
            return field, steps[count:]
    return None, []


def _has_path(bound: BoundPart, input: Input) -> bool:
    return not (bound.path and input.sample) or not bound.column(input.sample).raw().is_null().all()
