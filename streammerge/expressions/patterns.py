"""The functions that take a pattern: matches, like and extract."""

import re
from collections.abc import Callable
from itertools import count

from streammerge.expressions.errors import Place
from streammerge.expressions.nodes import Computed, Constant, Frame, Node, constant_text
from streammerge.expressions.values import BOOL
from streammerge.records.arrays import strings
from streammerge.records.arrays.arrow import pa, pc
from streammerge.records.arrays.strings import STRING, Array
from streammerge.records.schema.types import TEXT, Type

_RE2 = "The syntax is RE2's, which has no look-around or back-references."
# Quoted text, an escape, a class, or the start of a group that captures.
_TOKEN = re.compile(r"(?s)\\Q.*?(?:\\E|\Z)|\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\]|(\((?!\?)|\(\?P?<\w+>)")

Apply = Callable[[Array, str], Array]  # to some texts, one pattern


def matches(place: Place, regex: Node, text: Node) -> Node:
    return _by_pattern(place, BOOL, regex, text, _matching)


def like(flags: str, place: Place, text: Node, pattern: Node, escape: Node | None = None) -> Node:
    mark = constant_text(escape, "an escape character") if escape else ""
    if escape and len(mark) != 1:
        raise escape.place.refusal(f"{escape.place} is not one character.")

    def matching(texts: Array, pattern: str) -> Array:
        pieces = re.findall(f"(?s){re.escape(mark)}.|." if mark else "(?s).", pattern)
        regex = "".join({"%": ".*", "_": "."}.get(piece) or rf"\x{{{ord(piece[-1]):x}}}" for piece in pieces)
        return _matching(texts, flags + regex)

    return _by_pattern(place, BOOL, pattern, text, matching)


def extract(place: Place, regex: Node, text: Node) -> Node:
    return _by_pattern(place, TEXT, regex, text, _first_group)


def _matching(texts: Array, regex: str) -> Array:
    pc.match_substring_regex(strings.array([""]), regex)  # alone too, or `a)(b` would pair up with our brackets
    return pc.match_substring_regex(texts, rf"\A(?s:{regex})\z")


def _first_group(texts: Array, regex: str) -> Array:
    """Or the whole match, if there is no group. Arrow wants a name for every group."""
    _matching(texts[:0], regex)
    numbers = count()
    named = _TOKEN.sub(lambda token: f"(?P<g{next(numbers)}>" if token[1] else token[0], regex)
    found = pc.extract_regex(texts, named if next(numbers) else f"(?P<g0>{regex})")
    return strings.empty_to_null(pc.struct_field(found, "g0"))


def _by_pattern(place: Place, type: Type, pattern: Node, text: Node, apply: Apply) -> Node:
    if isinstance(pattern, Constant) and (fault := _fault(apply, pattern.text or "")):
        raise pattern.place.refusal(f"this is not a regular expression: {fault}.", _RE2)

    def compute(frame: Frame) -> Array:
        subject = text.read(frame, TEXT)
        if isinstance(pattern, Constant) and pattern.text is not None:
            return apply(subject, pattern.text)
        patterns = pattern.read(frame, TEXT)
        result = pa.nulls(len(frame), pa.bool_() if type == BOOL else STRING)
        for each in patterns.drop_null().unique().to_pylist():
            users = pc.equal(patterns, each).fill_null(False)
            if fault := _fault(apply, each):
                problem = f"is not a regular expression: {fault}."
                frame.check(strings.to_mask(users), pattern.place, problem, _RE2, patterns)
            result = pc.replace_with_mask(result, users, apply(subject.filter(users), each))
        return result

    return Computed(place, type, compute)


def _fault(apply: Apply, pattern: str) -> str | None:
    try:
        apply(strings.array([""]), pattern)
    except pa.ArrowInvalid as error:
        return str(error).removeprefix("Invalid regular expression: ")
    return None
