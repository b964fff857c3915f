"""From a parse tree to typed nodes, with every name resolved."""

import math
from collections.abc import Callable
from dataclasses import field, replace
from decimal import Decimal
from functools import partial, reduce
from typing import Any

from lark import Token, Tree

from streammerge.errors import shown, suggest
from streammerge.expressions import arithmetic, casting, choices, functions, lists, logic, patterns
from streammerge.expressions.errors import Place, Side
from streammerge.expressions.exact import MAX_DIGITS
from streammerge.expressions.nodes import Computed, Constant, FieldNode, Node, chained
from streammerge.expressions.sources import Sources
from streammerge.expressions.syntax import parse, unbracketed
from streammerge.expressions.values import BOOL, FLOAT
from streammerge.records.schema import stored
from streammerge.records.schema.layout import Field, path_of_steps, paths_in
from streammerge.records.schema.tally import detect
from streammerge.records.schema.types import TEXT, Type
from streammerge.structs import dataclass

_TESTS: dict[str, Callable[..., Node]] = {
    "is_null": logic.is_null,
    "member_of": logic.is_among,
    "between": logic.between,
    "like": partial(patterns.like, ""),
    "ilike": partial(patterns.like, "(?i)"),
}


@dataclass
class Checker:
    column: str | None
    expression: str
    sources: Sources
    used: list[FieldNode] = field(default_factory=list)  # the fields met so far

    def check(self) -> Node:
        return self.node(parse(self.column, self.expression))

    def place(self, start: int, stop: int, since: int | None = None) -> Place:
        sides = set() if since is None else {(node.side, node.source.part) for node in self.used[since:]}
        side, part = next(iter(sides)) if len(sides) == 1 else (None, 0)
        commas = (side, part) in self.sources.with_decimal_commas
        return Place(self.column, self.expression, start, stop, side, part, commas)

    def _token(self, token: Token) -> Place:
        return self.place(token.start_pos or 0, token.end_pos or 0)

    def node(self, tree: Tree[Any]) -> Node:
        since, children = len(self.used), tree.children
        tokens = [child for child in children if isinstance(child, Token)]
        # An unknown function is reported before anything that is wrong with its arguments.
        function = self._function(tokens) if tree.data == "call" else ""
        nodes = [self.node(child) for child in children if isinstance(child, Tree)]
        place = self.place(tree.meta.start_pos, tree.meta.end_pos, since)
        match tree.data:
            case "literal":
                return _literal(place, tokens[0])
            case "field":
                return self._field(place, tokens)
            case "call":
                return reduce(partial(lists.element, place), tokens[1:], functions.call(place, function, nodes))
            case "cast" if tokens[0].lower() != "cast":
                raise place.refusal("only cast takes a type.", "Write cast(x as TYPE).")
            case "cast":
                return casting.cast(place, nodes[0], self._token(tokens[1]), str(tokens[1]))
            case "case":
                return choices.case(place, *nodes)
            case "case_of":
                return choices.case_of(place, *nodes)
            case "prefix" if tokens[0].type == "NOT":
                return logic.invert(place, nodes[0])
            case "prefix":
                return arithmetic.signed(place, str(tokens[0]), nodes[0])
            case "is_null" | "member_of" | "between" | "like":
                test = _TESTS[tokens[-1].lower() if tree.data == "like" else str(tree.data)](place, *nodes)
                return logic.invert(place, test) if any(token.type == "NOT" for token in tokens) else test
            case "chain":
                stops = [child.meta.end_pos for child in children if isinstance(child, Tree)]
                operations = [
                    partial(_binary, replace(place, stop=stop), token.lower(), right=right)
                    for token, right, stop in zip(tokens, nodes[1:], stops[1:], strict=True)
                ]
                return chained(nodes[0], operations)
            case _:
                return nodes[0]

    def _function(self, tokens: list[Token]) -> str:
        name = functions.find(self._token(tokens[0]), tokens[0])
        if odd := next((token for token in tokens[1:] if token.type != "INDEX"), None):
            raise self._token(odd).refusal(f"{name} cannot take {odd}.", "Only an aggregate of a group can.")
        return name

    def _field(self, place: Place, tokens: list[Token]) -> Node:
        side = self.sources.sides.get(tokens[0].lower()) if len(tokens) > 1 and tokens[1].type != "INDEX" else None
        first, *path = steps = list(map(unbracketed, tokens[bool(side) :]))
        # A field may have dots in its name. Brackets around a step say that a member is meant, if there is one.
        owners = self._found(side, first, sure=True).values() if any(t.type == "BRACKETED" for t in tokens) else ()
        is_member = any(each.json or _is_nested(each) for each in owners)
        if not path or (not is_member and self._found(side, ".".join(steps), sure=True)):
            return self.field(place, side, ".".join(steps))
        are_known = all(layout.fields for layout in self.sources.layouts.values())
        if self.sources.sides and are_known and not (side or self._found(None, first, sure=True)):
            raise self._token(tokens[0]).refusal(
                f"{shown(first)} is not a side of the join.",
                "Write in_a.NAME or in_b.NAME. A name with a dot goes in brackets: [a.b].",
            )
        whole = self.field(place, side, first)
        if not (
            isinstance(whole, FieldNode) and (whole.source.members or whole.source.json or _is_nested(whole.source))
        ):
            raise place.refusal(f"{shown(first)} has no members.", "Only an object of JSON or Parquet has.")
        name, layout, found = (
            ".".join([whole.source.name, *path]),
            self.sources.layouts[whole.side],
            whole.source.member(path),
        )
        is_element = any(token.type == "INDEX" for token in tokens)  # which a list may well be too short for
        if not (found or whole.source.members is None or layout.tentative or (is_element and path[-1][:1] == "[")):
            raise place.refusal(
                f"no record has the member {shown(path_of_steps([name]))}.", suggest(name, paths_in(layout))
            )
        self.sources.used.add(name)
        source = Field(
            whole.source.name,
            found.type if found else None,
            json=True,
            guessed=whole.source.guessed,
            part=whole.source.part,
        )
        return replace(self.of_side(whole.place, whole.side, source), path=tuple(path))

    def field(self, place: Place, side: Side | None, name: str) -> Node:
        layouts, found = self.sources.layouts, self._found(side, name)
        if not found:
            where = f"in_{side}" if side else "either input" if self.sources.sides else "these records"
            remedy = suggest(name, [known for key in ([side] if side else layouts) for known in layouts[key].names])
            if side and layouts[other := "b" if side == "a" else "a"].find(name):
                remedy = f"It is in in_{other}."
            raise place.refusal(f"there is no field {shown(name)} in {where}.", remedy)
        self.sources.used.update(source.name for source in found.values())
        nodes = [self.of_side(place, key, source) for key, source in found.items()]
        if len(nodes) > 1 and found["a"].name in self.sources.of_either:
            self.used += nodes
            return choices.nvl(place, *nodes)
        if len(nodes) > 1 and found["a"].name not in self.sources.of_a and all(e.fields for e in layouts.values()):
            raise place.refusal(f"both inputs have a field {shown(name)}.", "Put in_a. or in_b. before it.")
        self.used.append(nodes[0])
        return nodes[0]

    def of_side(self, place: Place, side: Side, source: Field) -> FieldNode:
        type = None if source.guessed else _computed_as(source.type)  # a sum must not depend on what came first
        return FieldNode(replace(place, side=side, part=source.part), type, side, source)

    def _found(self, side: Side | None, name: str, *, sure: bool = False) -> dict[Side, Field]:
        """The fields that a name may mean. Unless they must be `sure`, an input may be trusted to bring it."""
        layouts = {side: self.sources.layouts[side]} if side else self.sources.layouts
        found = {key: match for key, layout in layouts.items() if (match := layout.find(name))}
        found = {key: match for key, match in found.items() if not layouts[key].tentative} or found
        found = {key: match for key, match in found.items() if match.name == name} or found
        clashing = [layout.find(name.removesuffix("_b")) for layout in layouts.values()]
        if not found and len(clashing) > 1 and clashing[0] and clashing[1]:  # as the join's result calls B's
            found = {"b": clashing[1]}
        if found or sure:
            return found
        # An empty input has no layout to check a name against.
        found = {key: Field(name, json=True) for key, layout in layouts.items() if not layout.fields}
        open = found or {key: Field(name, json=True) for key, layout in layouts.items() if layout.tentative}
        return dict(list(open.items())[:1])


def _is_nested(field: Field) -> bool:
    return bool(field.type and field.type.stored is not None and stored.is_nested(field.type.stored))


def _computed_as(type: Type | None) -> Type | None:
    """A field that is mostly numbers or dates is computed with as such, and any other value in it is an error.

    Codes with leading zeros, and what JSON or Parquet holds as strings, are text.
    """
    if type is None or (type.basis == "blank" and (type.stored is None or type.kind == "text")):
        return None
    if (
        type.kind != "text"
        or not type.reads
        or type.spelling.notation == "007"
        or (type.spelling.quoted and type.spelling.way == "plain")
    ):
        return type
    if type.spelling.way == "unread" and type.family != "number":
        return type
    return replace(type, kind=type.reads, basis="detected", stored=None).spelt(strays=True)


def _binary(place: Place, operator: str, left: Node, right: Node) -> Computed:
    if operator in logic.COMPARISONS:
        return logic.compare(place, operator, left, right)
    if operator in ("and", "xor", "or"):
        return logic.connect(place, operator, left, right)
    return arithmetic.plus(place, left, right) if operator == "+" else arithmetic.operate(place, operator, left, right)


def _literal(place: Place, token: Token) -> Constant:
    if token.type == "TEXT":
        return Constant(place, TEXT, token[1:-1].replace(token[0] * 2, token[0]))
    if token.type == "NULL":
        return Constant(place, None, None)
    if token.type != "NUMBER":
        return Constant(place, BOOL, token.lower())
    if "e" in token.lower():
        if math.isinf(float(token)):
            raise place.refusal("this number is too large for a float.")
        return Constant(place, FLOAT, repr(float(token)))
    text = format(Decimal(token), "f")
    if len(text.removeprefix("0.").replace(".", "")) > MAX_DIGITS:
        raise place.refusal(f"this number has more than {MAX_DIGITS} digits.", "Write it as a float, as in 1e40.")
    return Constant(place, detect([text]), text)
