"""Check a column or a condition against the layouts that it can see, and evaluate it a batch at a time."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from streammerge.expressions.checker import Checker
from streammerge.expressions.choices import Choice
from streammerge.expressions.columns import SYNTAX, ColumnSpec
from streammerge.expressions.conversions import declared
from streammerge.expressions.errors import BadValue, Place, Side
from streammerge.expressions.logic import require_condition
from streammerge.expressions.nodes import Computed, FieldNode, Frame, Node, ValueOf
from streammerge.expressions.sources import SIDES, Sources
from streammerge.expressions.values import BOOL, VERBATIM
from streammerge.kernel.binding import Mask
from streammerge.records.arrays import strings
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.column import Column
from streammerge.records.schema.layout import Field, loose, path_of_steps
from streammerge.records.schema.types import NUMBERS, Type, together
from streammerge.structs import dataclass

T = TypeVar("T")
_QUALIFIED = re.compile(rf"\s*(?:({'|'.join(SIDES)})\s*\.)?(.*)", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Compiled:
    """One output column. With a `source` it is that side's field, which can be taken without evaluation."""

    name: str
    type: Type | None
    source: tuple[Side, Field] | None
    column: Callable[[Frame], Column]
    twin: Field | None = None  # B's field of that name, if it stands in where A has no record
    part: int = 0  # of the result, if all its fields are from one

    def evaluate(self, a: Rows, b: Rows) -> Column:
        """The value for each pair of records. A BadValue is always that of the first bad pair."""
        return _evaluated(self.column, a, b)


@dataclass(frozen=True)
class Condition:
    _node: Node

    def holds(self, a: Rows, b: Rows) -> Mask:
        """For which pairs it is true, rather than false or null."""
        return _evaluated(self._mask, a, b)

    def _mask(self, frame: Frame) -> Mask:
        node, is_whole = self._node, len(frame) == len(frame.sides["a"])
        truth = node.quick(frame) if isinstance(node, Computed) and node.quick and is_whole else None
        return truth[0] if truth else strings.to_mask(node.read(frame, BOOL))


def _evaluated(function: Callable[[Frame], T], a: Rows, b: Rows) -> T:
    frame = Frame({"a": a, "b": b}, np.arange(len(a)))
    try:
        return function(frame)
    except BadValue as error:
        first = error
    # A later step of the expression may fail on an earlier record.
    while first.index:
        try:
            function(frame.only(np.arange(first.index)))
            break
        except BadValue as error:
            first = error
    raise first


def compile_condition(expression: str, sources: Sources) -> Condition:
    require_condition(node := Checker(None, expression, sources).check())
    return Condition(node)


def members_in(owner: str, sources: Sources) -> list[str]:
    """The names of the members that a field or a path has shown."""
    node = Checker(None, owner, sources).check()
    field = sources.layouts[node.side].find(node.source.name) if isinstance(node, FieldNode) else None
    if not isinstance(node, FieldNode) or not ((field and field.members) or sources.layouts[node.side].tentative):
        raise node.place.refusal(f"{node.place} has no members.", "Only an object of JSON or Parquet has.")
    paths = (member.name.rpartition(".") for member in (field and field.members) or ())
    return [name for start, _, name in paths if start == ".".join(node.path) and not name.startswith("[")]


def side_of_star(spec: ColumnSpec, sources: Sources) -> Side:
    """Whose fields `in_b.*` stands for. A bare `*` stands for A's."""
    side, rest = _qualified(spec, sources)
    if rest != "*":
        Checker(spec.name, spec.expression, sources).check()  # which refuses it
    return side or "a"


def compile_column(spec: ColumnSpec, sources: Sources) -> Compiled:
    checker = Checker(spec.name, spec.expression, sources)
    place = Place(spec.name, spec.expression, 0, len(spec.expression))
    side, rest = _qualified(spec, sources)
    if rest == "*":
        raise place.refusal(f"{place} stands for several columns, so it cannot have a name.", SYNTAX)
    # Without NAME= there is nothing to compute, so e-mail can only be a field.
    layouts = [sources.layouts[side]] if side else sources.layouts.values()
    is_unknown = any(layout.tentative or not layout.fields for layout in layouts) and not re.search(r"[.\[(]", rest)
    named = spec.name is None and (any(layout.find(rest) for layout in layouts) or is_unknown)
    node = checker.field(place, side, rest) if named else checker.check()
    if spec.name is None and not (named or isinstance(node, FieldNode)):
        raise place.refusal("a computed column needs a name.", SYNTAX)
    if named and len(checker.used) == 2:
        a, b = (each.source for each in checker.used)
        return Compiled(
            a.name, together(a.type, b.type), ("a", a), compiled(a.name, node, None, checker.used).column, b
        )
    parts = {sources.as_joined(each.side, each.source).part for each in checker.used}
    column = compiled(spec.name or _own_name(node, checker, rest), node, spec.type, checker.used)
    return replace(column, part=parts.pop() if len(parts) == 1 else 0)


def _qualified(spec: ColumnSpec, sources: Sources) -> tuple[Side | None, str]:
    found = _QUALIFIED.fullmatch(spec.expression)
    assert found
    side = sources.sides.get((found[1] or "").lower())
    return side, found[2].strip() if side else spec.expression


def _own_name(node: Node, checker: Checker, written: str) -> str:
    name = checker.used[0].source.name
    if isinstance(node, FieldNode) and node.path:
        return path_of_steps([name, *node.path])
    return f"{name}_b" if loose(written) == loose(f"{name}_b") else name


def compiled(name: str, node: Node, wanted: Type | None, fields: Sequence[FieldNode]) -> Compiled:
    if wanted:
        type, text = declared(node, wanted)
        return Compiled(name, type, None, lambda frame: Column(text(frame), "text", type.spelt(nulls=())))
    if isinstance(node, Computed):
        return Compiled(name, _by_value(node.type), None, node.column)

    own = node.source.type if isinstance(node, FieldNode) else node.type
    if own and own.spelling.strays and own.family:  # what is only mostly numbers is written as text
        own = replace(own, kind="text", reads=own.meant)
    if _has_values(node):
        own = _by_value(own)

    def passed_on(frame: Frame) -> Column:
        # JSON holds both the text of a value and its nature, but for a null marker or a cell like TRUE.
        if own and own.kind != "text" and all(_is_cell(field.source) for field in fields):
            return Column(node.read(frame, VERBATIM), "text", own)
        return Column(node.json(frame).fill_null("null"), "json", own)

    source = (node.side, node.source) if isinstance(node, FieldNode) and not node.path else None
    return Compiled(name, own, source, passed_on)


def _by_value(type: Type | None) -> Type | None:
    return replace(type, by_value=True) if type and type.kind in NUMBERS else type


def _has_values(node: Node) -> bool:
    """Whether some of its numbers are computed or stored. Then 1.1 and 1.10 are not two codes."""
    if isinstance(node, Choice):
        return any(_has_values(each.field if isinstance(each, ValueOf) else each) for each in node.branches)
    return isinstance(node, Computed) or (isinstance(node, FieldNode) and node.source.holds_values)


def _is_cell(field: Field) -> bool:
    """Whether its values are text in the usual notation, as those of a constant are."""
    return not (field.json or (field.type and (field.type.stored is not None or field.type.spelling.format)))
