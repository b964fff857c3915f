"""The names that options and expressions use, where an input does not show them.

A file has been searched for them before a node is bound, so there each node refuses the name itself. Live JSON may
bring a field at any time, so there the name is null until it is seen. But a field that is a slip of the keyboard away
shows that it never will be.
"""

from collections.abc import Iterable, Sequence

from streammerge.errors import UsageError, shown
from streammerge.messages import say
from streammerge.plan.schema import Schema
from streammerge.records.schema.layout import Layout, locate, loose, paths_in


def unseen_names(names: Iterable[str], inputs: Sequence[Schema]) -> list[str]:
    """Those that none of these inputs has shown, though it has records and may bring any field."""
    layouts = [input.layout for input in inputs if input.layout]
    has_records = any(input.has_records for input in inputs)
    if not (has_records and any(layout.tentative for layout in layouts)) or any(input.silent for input in inputs):
        return []
    unseen = [name for name in sorted(names) if not any(_has(layout, name) for layout in layouts)]
    known = [name for layout in dict.fromkeys(layouts) for name in paths_in(layout)] if unseen else []
    for name in unseen:
        if near := next((other for other in known if is_slip(name, other)), None):
            raise UsageError(
                f"no record has had the field {shown(name)}, but one has {shown(near)}.",
                say(
                    "Did you mean {}? If {} is still to come, declare it, as in {--type:{}=text}.",
                    shown(near),
                    shown(name),
                    name,
                ),
            )
    return unseen


def _has(layout: Layout, name: str) -> bool:
    field, path = locate(name, layout)
    if field is None:
        return name.endswith("_b") and _has(layout, name.removesuffix("_b"))
    return not path or field.members is None or field.member(path) is not None or path[-1].startswith("[")


def is_slip(one: str, other: str) -> bool:
    """Whether two names differ by one letter, or by two that are swapped. In short names that is no accident."""
    a, b = sorted((loose(one), loose(other)), key=len)
    start = _common_length(a, b)
    stop = _common_length(a[start:][::-1], b[start:][::-1])
    left, right = a[start : len(a) - stop], b[start : len(b) - stop]
    if len(left) == 2:
        return left == right[::-1] and left.isalpha() and len(a) > 2
    return len(right) == 1 and not right.isdigit() and len(a.rpartition(".")[2]) > 3


def _common_length(shorter: str, longer: str) -> int:
    """Of their beginnings."""
    return next((index for index, letter in enumerate(shorter) if letter != longer[index]), len(shorter))
