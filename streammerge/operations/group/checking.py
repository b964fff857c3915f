"""Checking expressions that have aggregates in them.

Each aggregate becomes a field of the groups, named by its text. The rest of the expression is checked against those.
"""

from collections.abc import Iterator
from dataclasses import field, replace
from typing import Any

from lark import Token, Tree

from streammerge.errors import shown, suggest
from streammerge.expressions import arithmetic
from streammerge.expressions.checker import Checker
from streammerge.expressions.errors import Place, Side
from streammerge.expressions.functions import AGGREGATES
from streammerge.expressions.logic import require_known_order
from streammerge.expressions.nodes import Node, kind_of, require_number
from streammerge.expressions.sources import Sources
from streammerge.expressions.syntax import parse
from streammerge.operations.group.aggregates import Aggregate, Chosen, Count, ExactSum, FloatSum
from streammerge.operations.group.arguments import Argument
from streammerge.structs import dataclass

_BY_LOWER_NAME = {name.lower(): name for name in AGGREGATES}


def aggregate_in(tree: Tree[Any]) -> str | None:
    """The name of the aggregate that this calls, if it is such a call."""
    return _BY_LOWER_NAME.get(str(tree.children[0]).lower()) if tree.data == "call" else None


def calls_in(column: str | None, expression: str) -> Iterator[Tree[Any]]:
    return filter(aggregate_in, parse(column, expression).iter_subtrees())


@dataclass
class GroupChecker(Checker):
    """Its `sources` have the fields of the groups."""

    records: Sources = field(kw_only=True)
    aggregates: dict[str, Aggregate] = field(kw_only=True)  # by name, to which it adds

    def node(self, tree: Tree[Any]) -> Node:
        if not (function := aggregate_in(tree)):
            return super().node(tree)
        place = self.place(tree.meta.start_pos, tree.meta.end_pos)
        marks = [child.type for child in tree.children[1:] if isinstance(child, Token)]
        arguments = [child for child in tree.children if isinstance(child, Tree)]
        if function == "count" and not arguments and marks in ([], ["STAR"]):
            return self._result(place, Count("count()"))
        function = "countDistinct" if (function, marks) == ("count", ["DISTINCT"]) else function
        if len(arguments) != 1 or (marks and function != "countDistinct"):
            others = {
                "min": " For the smaller of two values, use least.",
                "max": " For the larger of two, use greatest.",
            }
            star = " A star stands for every field only in a column of its own, as in last(*)." * ("STAR" in marks)
            raise place.refusal(
                f"{function} takes one value.", f"Write {function}(x).{star or others.get(function, '')}"
            )
        checker = Checker(self.column, self.expression, self.records)
        node = checker.node(arguments[0])
        for each in checker.used if function == "countDistinct" else ():
            if each.source.type and each.source.type.spelling.mixed:  # only some inputs' values would be read
                each.refuse_if_ambiguous(each.source.type)
        written = self.expression[arguments[0].meta.start_pos : arguments[0].meta.end_pos]
        return self._aggregate(place, function, written, Argument.of(node, checker.used))

    def _aggregate(self, place: Place, function: str, written: str, argument: Argument) -> Node:
        name, node = f"{function}({written})", argument.node
        match function:
            case "count" | "countDistinct":
                return self._result(place, Count(name, argument, distinct=function != "count"))
            case "sum":
                require_number(node)
                is_float = kind_of(node) == "float"
                return self._result(place, FloatSum(f"{name} of floats", node) if is_float else ExactSum(name, node))
            case "avg":
                total, count = (self._aggregate(place, each, written, argument) for each in ("sum", "count"))
                return arithmetic.operate(place, "/", total, count)
            case "min" | "max":
                require_known_order(node)
                return self._result(place, Chosen(name, argument, function))
            case _:
                return self._result(place, Chosen(name, argument, function))

    def _result(self, place: Place, aggregate: Aggregate) -> Node:
        result = self.aggregates.setdefault(aggregate.result.name, aggregate).result
        self.used.append(node := self.of_side(place, "a", replace(result, name=hidden_name(result.name))))
        return node

    def field(self, place: Place, side: Side | None, name: str) -> Node:
        groups = self.sources.layouts["a"]
        if not groups.find(name):
            written = self.expression[place.start : place.stop]
            known = "the key" if self.column else "the key or a column"
            raise place.refusal(
                f"{shown(name)} is not in {known}, so a group has no one value of it.",
                f"A field of the records goes in an aggregate, as in first({written}). {suggest(name, groups.names)}",
            )
        return super().field(place, side, name)


def hidden_name(aggregate: str) -> str:
    """One that no column of the output has, as those have no space in front."""
    return f" {aggregate}"
