"""The commonest conditions, worked out by the kernel: a field against constants, and logic on those.

They give just what the general evaluation gives, and give up on a batch that has any value which is not plain.
"""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from streammerge.expressions.nodes import Computed, Constant, FieldNode, Frame, Node, Quick, Truth
from streammerge.kernel import order
from streammerge.kernel import values as plain
from streammerge.kernel.binding import Mask
from streammerge.kernel.texts import Texts
from streammerge.records.schema.column import Column
from streammerge.records.schema.types import Type

_NULLS = plain.EMPTY, plain.ESCAPED_NULL, plain.MARKER


class _NotPlain(Exception):
    pass


def comparison(name: str, field: Node, others: Sequence[Node], type: Type | None) -> Quick | None:
    """`name` is numpy's for the operator, and `type` is that in which the nodes are compared."""
    texts = [other.text for other in others if isinstance(other, Constant) and other.text]
    if not (isinstance(field, FieldNode) and field.type and type and len(texts) == len(others)):
        return None
    constants = Texts.of(texts)
    if type.kind == "text" and name in ("equal", "not_equal"):
        return _of_cells(field, lambda cells: _compare_texts(name, cells, texts))
    if (
        type.kind == "decimal"
        and not (field.type.certain and field.type.kind == "int")
        and _encoded(constants).nulls() is None
    ):
        return _of_cells(field, lambda cells: _compare_numbers(name, cells, constants))
    return None


def is_null(field: Node) -> Quick | None:
    def test(cells: Texts) -> Truth:
        return cells.sizes == 0, cells.sizes > 0

    return _of_cells(field, test, unmarked=True) if isinstance(field, FieldNode) and field.type else None


def inverse(node: Node) -> Quick | None:
    if not (isinstance(node, Computed) and (own := node.quick)):
        return None
    return lambda frame: (truth := own(frame)) and (truth[1], truth[0])


def connection(operator: str, left: Node, right: Node) -> Quick | None:
    first, second = (node.quick if isinstance(node, Computed) else None for node in (left, right))
    if not (first and second) or operator == "xor":
        return None

    def test(frame: Frame) -> Truth | None:
        if not ((a := first(frame)) and (b := second(frame))):
            return None
        return (a[0] & b[0], a[1] | b[1]) if operator == "and" else (a[0] | b[0], a[1] & b[1])

    return test


def _of_cells(field: FieldNode, test: Callable[[Texts], Truth], *, unmarked: bool = False) -> Quick:
    def cells(column: Column) -> Texts:
        own = field.type
        column = field.as_spelt(column)
        column = column.with_type(own.spelt_like(column.type) if own and own.spelling.mixed and column.type else own)
        assert own and column.type
        if (
            column.form == "stored"
            or column.type.spelling.format
            or column.type.spelling.way != "plain"
            or column.type.spelling.nulls is not None
        ):
            raise _NotPlain
        return column.unmarked_cells() if unmarked or own.kind == "text" else column.cells()

    def run(frame: Frame) -> Truth | None:
        try:
            return test(frame.sides[field.side].convert(field.source.name, cells))
        except _NotPlain:
            return None

    return run


def _compare_texts(name: str, cells: Texts, constants: Sequence[str]) -> Truth:
    return _any_of([cells.differ(each) ^ (name == "equal") for each in constants], ~cells.is_null())


def _compare_numbers(name: str, cells: Texts, constants: Texts) -> Truth:
    found, given, compare = plain.classified(cells), plain.classified(constants), getattr(np, name)
    known = ~found.among(*_NULLS)
    if found.all_are(plain.INTEGER, *_NULLS) and given.all_are(plain.INTEGER):
        return _any_of([compare(found.integers, each) for each in given.integers], known)
    if not found.all_are(plain.INTEGER, plain.FRACTION, *_NULLS) or ((keys := _encoded(cells)).is_null() & known).any():
        raise _NotPlain
    both, places = Texts.concat([keys, _encoded(constants)]), np.arange(len(keys)).repeat(2)
    results = []
    for index in range(len(keys), len(both)):
        places[1::2] = index
        results.append(compare(order.steps(both.take(places))[::2], 0))
    return _any_of(results, known)


def _encoded(numbers: Texts) -> Texts:
    return plain.encode_numbers(numbers, fractions=True, descending=False)


def _any_of(results: Sequence[Mask], known: Mask) -> Truth:
    holds = reduce(np.logical_or, results)
    return holds & known, ~holds & known
