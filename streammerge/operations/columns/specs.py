"""Columns as the user gives them: expressions, or the caller's own functions."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

from streammerge.expressions.columns import ColumnSpec, parse_column, parse_target
from streammerge.expressions.sources import SIDES
from streammerge.options.selection import ColumnOption, Selection
from streammerge.plan.uses import Uses
from streammerge.records.schema.layout import loose, steps_of
from streammerge.records.schema.types import Type
from streammerge.structs import dataclass


@dataclass(frozen=True)
class Function:
    """A column that the caller's own code computes from a record, or in a join from a pair."""

    name: str
    type: Type | None
    call: Callable[..., Any]


Spec = ColumnSpec | Function


def parsed(column: ColumnOption) -> Spec:
    if isinstance(column, str):
        return parse_column(column)
    (name, type), value = parse_target(column[0]), column[1]
    return ColumnSpec(name, type, value) if isinstance(value, str) else Function(name, type, value)


def is_star(spec: Spec) -> bool:
    """Whether it stands for every field, of the result or of one side."""
    is_bare = isinstance(spec, ColumnSpec) and spec.name is None and spec.expression.endswith("*")
    return is_bare and not owner_of_members(spec)


def owner_of_members(spec: Spec) -> str | None:
    """What stands before the star in `user.*`, which gives the members of a field."""
    found = isinstance(spec, ColumnSpec) and spec.name is None and re.fullmatch(r"(.+?)\s*\.\s*\*", spec.expression)
    return found[1] if found and found[1].lower() not in SIDES else None


def specs_of(selection: Selection) -> list[Spec] | None:
    columns = ("*",) if selection.drop and selection.columns is None else selection.columns
    return None if columns is None else list(map(parsed, columns))


def uses_through(where: Sequence[str], specs: Sequence[Spec] | None, wanted: Uses, sides: Collection[str] = ()) -> Uses:
    """What is used of the records that these conditions and columns are given. `sides` may stand before a name."""
    columns = [spec for spec in specs or () if isinstance(spec, ColumnSpec) and not is_star(spec)]
    expressions = [*((None, each) for each in where), *((each.name, each.expression) for each in columns if each.name)]
    computed: set[str] = set()
    if expressions:
        from streammerge.expressions.syntax import fields_in, parse

        computed = {name for column, expression in expressions for name in fields_in(parse(column, expression), sides)}
    picked = frozenset(bare_name(each.expression, sides) for each in columns if not each.name)
    own = Uses(picked | computed, frozenset(computed), every_type=any(isinstance(s, Function) for s in specs or ()))
    if specs is None:
        return own | wanted
    if any(map(is_star, specs)):
        return own | replace(wanted.without(spec.name for spec in specs), changes=False)
    # Of the paths into a column, only those of a field that keeps its name are known.
    roots = set(map(loose, picked))
    passed = frozenset(name for name in wanted.named if roots & {loose(name), loose(steps_of(name)[0])})
    return own | Uses(
        passed,
        wanted.values & passed,
        every_type=wanted.every_type,
        digits=wanted.digits,
        nested=wanted.nested,
        compared=wanted.compared,
    )


def bare_name(written: str, sides: Collection[str] = ()) -> str:
    side, _, rest = written.strip().partition(".")
    return re.sub(
        r"(?:^|(?<=\.))\[([^\]]*)\]", r"\1", rest.strip() if side.strip().lower() in sides else written.strip()
    )
