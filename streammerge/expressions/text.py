"""The text functions. They take a value of any type as it is spelt, and count in code points."""

from collections.abc import Callable, Sequence

import numpy as np

from streammerge.expressions import exact
from streammerge.expressions.errors import Place
from streammerge.expressions.lists import element_counts
from streammerge.expressions.nodes import Computed, Constant, Frame, Node, counts, require_number
from streammerge.expressions.values import BOOL, INT
from streammerge.kernel.binding import Ints
from streammerge.records.arrays import strings
from streammerge.records.arrays.arrow import pa, pc
from streammerge.records.arrays.strings import NULL, STRING, Array
from streammerge.records.schema.types import TEXT


def joined(pieces: Sequence[Array]) -> Array:
    return pc.binary_join_element_wise(*pieces, strings.literal(""), null_handling="replace")


def concat(place: Place, first: Node, *others: Node) -> Computed:
    return Computed(place, TEXT, lambda frame: joined([node.read(frame, TEXT) for node in (first, *others)]))


def to_string(place: Place, value: Node) -> Node:
    return Computed(place, TEXT, lambda frame: value.read(frame, TEXT))


def _recased(place: Place, node: Node, ascii: Callable[[Array], Array], full: Callable[[str], str]) -> Node:
    def compute(frame: Frame) -> Array:
        text = ascii(node.read(frame, TEXT))
        # Arrow maps one character to one, so it would not make SS of ß.
        return strings.patched(text, pc.invert(pc.string_is_ascii(text)), strings.each(full))

    return Computed(place, TEXT, compute)


def upper(place: Place, text: Node) -> Node:
    return _recased(place, text, strings.ascii_upper, str.upper)


def lower(place: Place, text: Node) -> Node:
    return _recased(place, text, strings.ascii_lower, str.lower)


def trim(place: Place, text: Node) -> Node:
    return Computed(place, TEXT, lambda frame: pc.utf8_trim_whitespace(text.read(frame, TEXT)))


def length(place: Place, text: Node) -> Node:
    def compute(frame: Frame) -> exact.Exact:
        lengths = pc.utf8_length(text.read(frame, TEXT))
        counts = lengths.fill_null(0).to_numpy()
        if (elements := element_counts(frame, text)) is not None:
            counts = np.where(elements < 0, counts, elements)
        return exact.integers(counts, strings.to_mask(lengths.is_valid()))

    return Computed(place, INT, compute)


def _sliced(place: Place, node: Node, numbers: Sequence[Node], bounds: Callable[..., tuple[Ints, Ints]]) -> Node:
    """`bounds` takes the length of each text and the numbers, and says where to start and stop."""
    for number in numbers:
        require_number(number)

    def compute(frame: Frame) -> Array:
        text = node.read(frame, TEXT)
        amounts, valid = zip(*(counts(frame, number) for number in numbers), strict=True)
        data, offsets = strings.buffers(text)
        # The byte at which each character starts, unless every character is one byte.
        places = np.flatnonzero(np.append(data & 0xC0, 0) != 0x80) if data.max(initial=0) > 127 else None
        firsts = offsets if places is None else np.searchsorted(places, offsets)
        lengths = np.diff(firsts)
        start, stop = bounds(lengths, *amounts)
        start = start.clip(0, lengths)
        spans = [firsts[:-1] + start, firsts[:-1] + stop.clip(start, lengths)]
        pieces = strings.from_spans(data, *(span if places is None else places[span] for span in spans))
        return pc.if_else(np.logical_and.reduce([strings.to_mask(text.is_valid()), *valid]), pieces, NULL)

    return Computed(place, TEXT, compute)


def _from_end_if_negative(position: Ints, lengths: Ints) -> Ints:
    return np.where(position < 0, np.maximum(lengths + position, 0), position)


def left(place: Place, text: Node, count: Node) -> Node:
    return _sliced(place, text, [count], lambda size, n: (np.zeros_like(n), _from_end_if_negative(n, size)))


def right(place: Place, text: Node, count: Node) -> Node:
    return _sliced(place, text, [count], lambda size, n: (size - _from_end_if_negative(n, size), size))


def substr(place: Place, text: Node, start: Node, length: Node | None = None) -> Node:
    def bounds(size: Ints, first: Ints, most: Ints | None = None) -> tuple[Ints, Ints]:
        first = _from_end_if_negative(first, size)
        return first, size if most is None else first + most

    return _sliced(place, text, [start, length] if length else [start], bounds)


def replace(place: Place, text: Node, old: Node, new: Node) -> Node:
    def compute(frame: Frame) -> Array:
        subject = text.read(frame, TEXT)
        if isinstance(old, Constant) and isinstance(new, Constant) and old.text and new.text is not None:
            return pc.replace_substring(subject, old.text, new.text)
        columns = subject, old.read(frame, TEXT), new.read(frame, TEXT)
        return pa.array(map(_replaced, *(column.to_pylist() for column in columns)), STRING)

    return Computed(place, TEXT, compute)


def _replaced(text: str | None, old: str | None, new: str | None) -> str | None:
    if text is None or old is None or new is None:
        return None
    return text.replace(old, new) if old else text


def holds(arrow: str, python: Callable[[str, str], bool], place: Place, text: Node, part: Node) -> Node:
    """The same test by Arrow's name for it, which takes only a constant, and as a function."""
    if text.type and text.type.nested and text.type.nested[0][0] is None:
        raise text.place.refusal(
            f"{text.place} is a list, but text is needed here.", "To search its JSON text, write toString around it."
        )

    def compute(frame: Frame) -> Array:
        subject = text.read(frame, TEXT)
        if isinstance(part, Constant) and part.text is not None:
            return getattr(pc, arrow)(subject, part.text)
        pairs = zip(subject.to_pylist(), part.read(frame, TEXT).to_pylist(), strict=True)
        return pa.array((None if None in pair else python(*pair) for pair in pairs), pa.bool_())

    return Computed(place, BOOL, compute)
