"""The functions that choose among their arguments. A branch is evaluated only for the records that take it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from streammerge.expressions import values
from streammerge.expressions.errors import Place
from streammerge.expressions.logic import compare, connect, invert, is_null, require_condition
from streammerge.expressions.nodes import Constant, FieldNode, Frame, Node, ValueOf, as_moment, chained, kind_of
from streammerge.expressions.values import BOOL, VERBATIM, Values
from streammerge.kernel.binding import Mask
from streammerge.records.arrays import strings
from streammerge.records.arrays.arrow import pc
from streammerge.records.arrays.strings import Array
from streammerge.records.schema.column import Column
from streammerge.records.schema.types import NUMBERS, TEXT, Type, widen
from streammerge.structs import dataclass


@dataclass(eq=False)
class Choice:
    """The first branch that applies, else the last. One with no condition applies where it has a value."""

    place: Place
    type: Type | None
    conditions: Sequence[Node | None]
    branches: Sequence[Node]
    fielded: bool

    def read(self, frame: Frame, wanted: Type) -> Values:
        def view(node: Node, part: Frame) -> Values:
            passed_over = wanted == VERBATIM and not any(self.conditions) and node is not self.branches[-1]
            return node.read(part, TEXT if passed_over else wanted)  # to nvl, a null marker is null

        return self._choose(frame, view, values.present)

    def json(self, frame: Frame) -> Array:
        return self._choose(
            frame, lambda node, part: node.json(part), lambda json: strings.to_mask(pc.not_equal(json, '""'))
        )

    def _choose(self, frame: Frame, view: Callable[[Node, Frame], Values], present: Callable[[Values], Mask]) -> Values:
        pieces, waiting = [], np.arange(len(frame))
        for condition, branch in zip(self.conditions, self.branches, strict=False):
            if condition:
                taken = strings.to_mask(condition.read(frame.only(waiting), BOOL))
                chosen = view(branch, frame.only(waiting[taken]))
            else:
                chosen = view(branch, frame.only(waiting))
                taken = present(chosen)
                chosen = chosen if taken.all() else values.take(chosen, np.flatnonzero(taken))
            pieces.append((waiting[taken], chosen))
            waiting = waiting[~taken]
            if not len(waiting):
                return values.interleave(pieces)
        return values.interleave([*pieces, (waiting, view(self.branches[-1], frame.only(waiting)))])


def _choice(place: Place, conditions: Sequence[Node | None], branches: Sequence[Node]) -> Choice:
    leading = reduce(widen, (node.type for node in branches if not isinstance(node, Constant)), None)
    branches = [as_moment(node, leading) for node in branches]
    type = reduce(widen, (node.type for node in branches), leading)
    # A nested column cannot be rebuilt from its JSON, and local times become instants.
    if type and (type.kind == "text" or (type.kind == "datetime" and type.spelling.zone != "UTC")):
        type = replace(type, stored=None, encoding=None, nested=None)
    fields = [node.source.type for node in branches if isinstance(node, FieldNode) and node.source.type]
    zone = next((each.spelling.zone for each in (type, *fields) if each), "UTC")
    type = type and _of_values(
        type, [*fields, *(node.type for node in branches if isinstance(node, Choice) and node.type)]
    )
    branches = [ValueOf(node, zone) if isinstance(node, FieldNode) else node for node in branches]
    return Choice(place, type, conditions, branches, any(node.fielded for node in branches))


def _of_values(type: Type, fields: Sequence[Type]) -> Type:
    """The type of what these fields give. A notation that cannot be read stays, to be refused where it matters."""
    if unread := next((each for each in fields if each.spelling.way in ("ambiguous", "unread")), None):
        return replace(type, reads=unread.reads).spelt(
            notation=unread.spelling.notation, example=unread.spelling.example, strays=True
        )
    if type.kind == "text":
        return type.spelt(
            format=None, mixed=False, notation=type.spelling.notation if type.spelling.way == "plain" else None
        )
    strays = any(each.spelling.strays for each in fields)
    return replace(type, reads=type.kind, is_levelled=False).spelt(
        format=None, notation=None, strays=strays, example="", mixed=False
    )


def nvl(place: Place, first: Node, *others: Node) -> Node:
    return _choice(place, [None] * len(others), [first, *others])


def case(place: Place, condition: Node, then: Node, *others: Node) -> Node:
    arguments = [condition, then, *others]
    otherwise = arguments.pop() if len(arguments) % 2 else Constant(place, None, None)
    for node in arguments[::2]:
        require_condition(node)
    return _choice(place, arguments[::2], [*arguments[1::2], otherwise])


def iif(place: Place, condition: Node, then: Node, otherwise: Node) -> Node:
    return case(place, condition, then, otherwise)


def case_of(place: Place, subject: Node, *others: Node) -> Node:
    """`others` are as those of `case`, with a value to compare the subject with in the place of each condition."""
    arguments = list(others)
    arguments[:-1:2] = [compare(place, "=", subject, value) for value in others[:-1:2]]
    return case(place, *arguments)


def null_if(place: Place, value: Node, unwanted: Node) -> Node:
    return case(place, compare(place, "=", value, unwanted), Constant(place, None, None), value)


def extreme(operator: str, place: Place, first: Node, *others: Node) -> Node:
    """The first value that is `<=` or `>=` every other. Nulls are passed over."""
    nodes, conditions = [first, *others], []
    if any(kind_of(node) in NUMBERS for node in nodes):
        nodes = list(map(_as_number, nodes))
    for index, node in enumerate(nodes[:-1]):
        tests = [
            connect(place, "or", is_null(place, other), compare(place, operator, node, other))
            for other in nodes[index + 1 :]
        ]
        steps = [partial(connect, place, "and", right=test) for test in tests]
        conditions.append(chained(invert(place, is_null(place, node)), steps))
    return _choice(place, conditions, nodes)


def _as_number(node: Node) -> Node:
    """Quoted text that is ordered as a number is given as one."""
    if isinstance(node, Constant) and kind_of(node) == "text":
        spelt = Column.constant(node.text or "", 1).detect()
        return Constant(node.place, spelt, node.text) if spelt and spelt.kind in NUMBERS else node
    return node
