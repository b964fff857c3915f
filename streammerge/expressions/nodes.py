"""The parts of a checked expression, and the records that they are evaluated on.

A node is read as the type that its parent asks for, so a value that is only passed on is never parsed.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import field, replace
from typing import Protocol

import numpy as np

from streammerge.errors import shown
from streammerge.expressions import exact, values
from streammerge.expressions.errors import BadValue, NotAsDeclared, Place, Side
from streammerge.expressions.values import DECIMAL, EXACT, MOMENTS, VERBATIM, Values
from streammerge.kernel.binding import Ints, Mask
from streammerge.messages import say
from streammerge.records.arrays.strings import Array
from streammerge.records.rows.json_rows import at_path, member_as_spelt, read_member
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.column import Column
from streammerge.records.schema.layout import Field
from streammerge.records.schema.remedies import advice_on_filler, declaration, type_that_reads
from streammerge.records.schema.types import DATES, NUMBERS, TEXT, Kind, Spelling, Type
from streammerge.structs import dataclass

_LONGEST_QUICK = 8  # operations in a run, each of which is a level of calls
_LARGEST_COUNT = 2**39  # more seconds than in 10,000 years, and small enough to multiply by a week's


@dataclass(eq=False, slots=True)
class Frame:
    """The records of a batch that have come down one branch of an expression."""

    sides: Mapping[Side, Rows]
    indices: Ints
    fetched: dict[Hashable, Array] = field(default_factory=dict)  # for the whole batch
    carried: dict[int, Values] = field(default_factory=dict)  # the running value of each chain

    def __len__(self) -> int:
        return len(self.indices)

    def only(self, positions: Ints) -> "Frame":
        return self if len(positions) == len(self) else Frame(self.sides, self.indices[positions], self.fetched)

    def values(self, node: "FieldNode", type: Type, view: Callable[[Column], Array]) -> Array:
        """`view` of a field's values, which are read as this type."""
        return self._fetched(node, (type, view.__name__), lambda rows: view(node.column(rows, type)))

    def plain_numbers(self, node: "FieldNode", type: Type) -> exact.Exact | None:
        """None unless every value of the batch is null, or is a number of this type that is quick to read."""
        if (key := (node.side, node.source.name, node.path, type)) not in self.fetched:
            numbers = exact.of_plain(node.column(self.sides[node.side], type))
            self.fetched[key] = None if numbers and type.kind == "int" and numbers.scale.any() else numbers
        whole: exact.Exact | None = self.fetched[key]
        return whole if whole is None or len(whole.units) == len(self) else values.take(whole, self.indices)

    def spelt(self, node: "FieldNode", view: Callable[[Column], Array]) -> Array:
        """`view` of a field's values as each input spells them."""

        def fetch(rows: Rows) -> Array:
            return rows.convert(node.source.name, lambda column: view(node.as_spelt(column)))

        return self._fetched(node, view, fetch)

    def _fetched(self, node: "FieldNode", how: Hashable, fetch: Callable[[Rows], Array]) -> Array:
        if (key := (node.side, node.source.name, node.path, how)) not in self.fetched:
            self.fetched[key] = fetch(self.sides[node.side])
        whole = self.fetched[key]
        return whole if len(whole) == len(self) else whole.take(self.indices)

    def check(
        self,
        bad: Mask,
        place: Place,
        problem: str,
        remedy: str = "",
        text: Array = None,
        raises: type[BadValue] = BadValue,
    ) -> None:
        """Raise for the first bad record. The message quotes its value in `text` if given, else the place."""
        if bad.any():
            first = int(bad.argmax())
            subject = place if text is None else f"{shown(text[first].as_py())} in {place}"
            raise raises(int(self.indices[first]), place.about(f"{subject} {problem}"), remedy, place.side, place.part)


Truth = tuple[Mask, Mask]  # where a condition is true, and where it is false
Quick = Callable[[Frame], Truth | None]  # finds that without Arrow, or gives None if some value is not plain


class Node(Protocol):
    place: Place
    type: Type | None  # None for the null literal, and for a field that has shown no value
    fielded: bool  # its type is that of a field, and so may have been detected wrongly

    def read(self, frame: Frame, wanted: Type) -> Values: ...

    def json(self, frame: Frame) -> Array: ...


def parsed(frame: Frame, place: Place, text: Array, type: Type, remedy: str = "") -> Values:
    """The values of text that must fit `type`."""
    result = values.parse(text, type)
    bad = values.present(text) & ~values.present(result)
    frame.check(bad, place, f"is not {'a number' if type == DECIMAL else f'a valid {type}'}.", remedy, text)
    return result


def _converted(frame: Frame, place: Place, own: Values, type: Type, wanted: Type) -> Values:
    if type.kind == wanted.kind or (type.kind in EXACT and wanted.kind in EXACT):
        return own
    if type.kind in EXACT and wanted.kind == "float":
        return exact.to_float(own)
    text = values.spell(own, type.spelt(format=None))
    return text if wanted.kind == "text" else parsed(frame, place, text, wanted)


@dataclass(eq=False)
class FieldNode:
    place: Place
    type: Type | None
    side: Side
    source: Field  # with a path, it has the type of the member
    path: tuple[str, ...] = ()  # to a member of its JSON
    fielded: bool = True

    def column(self, rows: Rows, type: Type | None) -> Column:
        """Its values, to be read as `type`. Those of inputs that spell them differently come in one spelling."""
        name, own = self.source.name, self.source.type
        if own and own.meant == "date" and type and type.kind == "datetime":  # each input's day begins in its zone
            own = own.read_as("datetime")
        column = read_member(rows, name, self.path, own) if self.path else rows.read(name, own)
        return column.with_type(type or column.type)

    def as_spelt(self, column: Column) -> Column:
        """Its values in one input's column, which keeps its own notation."""
        own = self.source.type
        if self.path and own and own.spelling.mixed:
            return member_as_spelt(column, self.path, own)
        column = at_path(column, self.path)
        return column.with_type(
            own.spelt_like(column.type) if own and own.spelling.mixed and column.type else own or column.type
        )

    def read(self, frame: Frame, wanted: Type) -> Values:
        if wanted == VERBATIM:
            return frame.spelt(self, Column.text)
        if wanted.kind == "text":
            return frame.spelt(self, Column.unmarked)
        own = self.type or (self.source.type or wanted).read_as(wanted.kind)
        # A live input's first integers or dates are no promise that the rest has no fractions or times.
        if not own.certain and own.kind == "int":
            own = replace(own, kind="decimal")
        elif (own.spelling.mixed or not own.certain) and own.kind == "date" and wanted.kind == "datetime":
            own = replace(own, kind="datetime")
        if own.kind in EXACT and (numbers := frame.plain_numbers(self, own)) is not None:
            return _converted(frame, self.place, numbers, own, wanted)
        plain, text = Type(own.kind, Spelling(zone=own.spelling.zone)), frame.values(self, own, Column.present)
        result = values.parse(
            text if own.is_plain else frame.values(self, own, Column.plain),
            plain,
        )
        if (bad := values.present(text) & ~values.present(result)).any():
            self._refuse(frame, own, bad, text)
        return _converted(frame, self.place, result, plain, wanted)

    def check_as_declared(self, frame: Frame) -> None:
        """For values that are chosen or counted, and so are not read otherwise."""
        if (own := self.type) and own.basis == "declared" and own.family and own.spelling.way != "ambiguous":
            self.read(frame, own)

    def refuse_if_ambiguous(self, own: Type) -> None:
        name = shown(self.source.name)
        if own.family and own.spelling.way == "ambiguous":
            raise self.place.refusal(
                f"{name} has {own.family}s such as {shown(own.spelling.example)}, in a notation that is ambiguous.",
                say("Give its type, as in {}.", declaration(self.source.name, own.spelling.example, own.family)),
            )

    def _refuse(self, frame: Frame, own: Type, bad: Mask, text: Array) -> None:
        self.refuse_if_ambiguous(own)
        value = text[int(bad.argmax())].as_py()
        remedy = say(
            "Correct the value, or declare what the field holds with {--type:{}}. "
            "A text field can be converted where it fits, using iif and matches.",
            f"{self.source.name}={type_that_reads(value, own) or 'TYPE'}",
        )
        raises = NotAsDeclared if own.basis == "declared" else BadValue
        what = "a number" if own.kind == "decimal" and not own.spelling.format else f"a valid {own}"
        frame.check(bad, self.place, f"is not {what}.", say("{}{}", advice_on_filler(value), remedy), text, raises)

    def json(self, frame: Frame) -> Array:
        return frame.spelt(self, Column.json)


@dataclass(eq=False)
class ValueOf:
    """A field that an expression passes on. It gives values, in the plain notation and for `zone`."""

    field: FieldNode
    zone: str
    fielded: bool = True

    def __post_init__(self) -> None:
        self.place, self.type = self.field.place, self.field.type

    def read(self, frame: Frame, wanted: Type) -> Values:
        if wanted != VERBATIM and wanted.kind != "text":
            return self.field.read(frame, wanted)
        self.field.check_as_declared(frame)
        return frame.spelt(self.field, self._verbatim if wanted == VERBATIM else self._text)

    def json(self, frame: Frame) -> Array:
        self.field.check_as_declared(frame)
        return frame.spelt(self.field, self._json)

    def _verbatim(self, column: Column) -> Array:
        own = self.field.source.type
        return self._text(column) if own and own.spelling.mixed else self._plain(column).text()

    def _text(self, column: Column) -> Array:
        return self._plain(column).unmarked()

    def _json(self, column: Column) -> Array:
        return self._plain(column).json()

    def _plain(self, column: Column) -> Column:
        own = column.type
        if not (own and own.family) or (column.is_plain and (own.family != "date" or own.spelling.zone == self.zone)):
            return column
        like = Type(own.meant, Spelling(zone=self.zone, nulls=()))
        return Column(column.levelled(like), "text", like)


@dataclass(eq=False)
class Constant:
    place: Place
    type: Type | None
    text: str | None
    fielded: bool = False
    _read: dict[Type, Values] = field(default_factory=dict)

    def read(self, frame: Frame, wanted: Type) -> Values:
        return values.take(self.value(wanted), np.zeros(len(frame), np.int64))

    def value(self, wanted: Type) -> Values:
        """The value as an array of length one."""
        if wanted not in self._read:
            self._read[wanted] = values.parse(self._column().text(), wanted.spelt(notation=None))
        return self._read[wanted]

    def json(self, frame: Frame) -> Array:
        return self._column().json().take(np.zeros(len(frame), np.int64))

    def _column(self) -> Column:
        return (
            Column.absent(1)
            if self.text is None
            else Column.constant(self.text, 1, self.type and self.type.spelt(nulls=()))
        )


@dataclass(eq=False)
class Computed:
    """`compute` gives values of `type`, or text if that is None."""

    place: Place
    type: Type | None
    compute: Callable[[Frame], Values]
    fielded: bool = False
    quick: Quick | None = None  # of a condition

    def read(self, frame: Frame, wanted: Type) -> Values:
        return _converted(frame, self.place, self.compute(frame), self.type or TEXT, wanted)

    def json(self, frame: Frame) -> Array:
        return self.column(frame).json()

    def column(self, frame: Frame) -> Column:
        if self.type and self.type.kind in ("float", "bool"):
            return Column(self.compute(frame), "stored", self.type)
        text = self.read(frame, TEXT)
        if self.type and self.type.kind in EXACT:
            # As JSON, 11.5 stays a number even where integers were expected.
            return Column(text.fill_null("null"), "json", self.type)
        if self.type is None:  # the sum of two fields with no type, which is a number wherever they both were
            return Column(Column(text, "text", Type("decimal", Spelling(nulls=()))).json().fill_null("null"), "json")
        return Column(text, "text", self.type.spelt(nulls=()))


def chained(first: Node, operations: Sequence[Callable[[Node], Computed]]) -> Computed:
    """Apply operations from left to right, in a loop, so that a long run of them needs no deep stack."""
    steps = [operations[0](first)]
    for operation in operations[1:]:
        steps.append(operation(replace(steps[-1], compute=lambda frame: frame.carried.pop(id(steps)))))

    def compute(frame: Frame) -> Values:
        for step in steps:
            frame.carried[id(steps)] = step.compute(frame)
        return frame.carried.pop(id(steps))

    return replace(steps[-1], compute=compute, quick=steps[-1].quick if len(steps) < _LONGEST_QUICK else None)


def kind_of(node: Node) -> Kind | None:
    return node.type.kind if node.type else None


def as_text(node: Node) -> Node:
    """A field that is only mostly numbers or dates, as the text that it is written as; any other node as it is."""
    if isinstance(node, FieldNode) and node.source.type and node.source.type.kind == "text" and node.type:
        return replace(node, type=node.source.type)
    return node


def require(node: Node, kinds: Sequence[Kind], what: str, remedy: str = "") -> None:
    if node.type and node.type.kind not in kinds:
        if node.fielded and node.type.kind == "text":
            remedy = say("If the field should be {}, declare it with {--type}.{}", what, remedy and " " + remedy)
        raise node.place.refusal(f"{node.place} is {node.type.kind}, but {what} is needed here.", remedy)


def require_number(node: Node) -> None:
    remedies: dict[Kind | None, str] = {
        **dict.fromkeys(DATES, "Move a date with dateAdd, and subtract dates with dateDiff."),
        "bool": "To count true as 1 and false as 0, write cast(x as int).",
    }
    require(node, NUMBERS, "a number", remedies.get(kind_of(node), "toInteger and toFloat convert text."))


def constant_text(node: Node, what: str) -> str:
    if isinstance(node, Constant) and kind_of(node) == "text" and node.text is not None:
        return node.text
    raise node.place.refusal(f"{what} must be written here, in quotes.")


def as_moment(node: Node, like: Type | None) -> Node:
    """Quoted ISO text as the date or time that it spells, if `like` is one too; any other node as it is."""
    if isinstance(node, Constant) and kind_of(node) == "text" and like and like.kind in MOMENTS:
        spelt = Column.constant(node.text or "", 1).detect()
        if spelt and spelt.kind in MOMENTS and values.present(node.value(spelt))[0]:
            return Constant(node.place, spelt.spelt(zone=like.spelling.zone), node.text)
    return node


def whole(frame: Frame, node: Node, remedy: str = "Round it with round, floor or ceil.") -> exact.Exact:
    numbers = node.read(frame, DECIMAL)
    if not numbers.scale.any():
        return exact.integers(numbers.units, numbers.valid)
    if (bad := exact.fractional(numbers)).any():
        frame.check(bad, node.place, "is not a whole number.", remedy, exact.spell(numbers))
    return exact.rounded(numbers, "truncate")


def counts(frame: Frame, node: Node) -> tuple[Ints, Mask]:
    """Whole numbers of characters, digits or days, and where they are not null."""
    units, _, valid = whole(frame, node)
    return units.clip(-_LARGEST_COUNT, _LARGEST_COUNT).astype(np.int64), valid
