"""The types that an error offers for a value that has not been read. Each is tried on the value first."""

import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal

from streammerge.messages import mention, say
from streammerge.records.schema.notations import ACCOUNTING_ZERO, Family, is_filler
from streammerge.records.schema.scalars import NUMBER, Scalar, read_value
from streammerge.records.schema.types import Spelling, Type

TO_SECONDS = "Convert them to numbers of seconds where they come from, as with epoch(x) in DuckDB."
_DAYS = [
    *(
        mark.join([*day, year])
        for year in ("%Y", "%y")
        for mark in "/.- "
        for day in (["%d", "%m"], ["%m", "%d"], ["%d", "%b"], ["%b", "%d"])
    ),
    *("%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%m/%Y", "%b-%y", "%b %Y"),
]
_CLOCKS = "%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p"
_NOTATIONS: dict[Family, list[Type]] = {
    "number": [Type("decimal", Spelling(mark)) for mark in ".,"],
    "date": [
        *(Type("date", Spelling(day)) for day in _DAYS),
        *(Type("datetime", Spelling(f"{day} {clock}")) for day in _DAYS for clock in _CLOCKS),
    ],
    "time": [Type("time", Spelling(clock)) for clock in ("%H:%M %Z", "%H:%M:%S %Z", "%H:%M %z", "%H.%M")],
    "bool": [Type("bool")],
}
_PLAIN: dict[Family, list[Type]] = {"number": [Type("decimal")], "date": [Type("datetime")]}


def _that_read(value: str, types: list[Type]) -> Iterator[Type]:
    """One for each thing that the value may mean. 01/01/24 does not tell whether the month comes first."""
    found = set[tuple[Scalar, bool]]()
    for type in (each for each in types if _has_marks_of(value, each.spelling.format or "")):
        with suppress(ValueError):
            if (meaning := (read_value(value, type), (type.spelling.format or "").startswith("%m"))) not in found:
                found.add(meaning)
                yield type


def _has_marks_of(value: str, format: str) -> bool:
    """Python keeps only five date formats compiled, so it pays to pass over those that cannot fit."""
    return "%" not in format or all(format.count(mark) <= value.count(mark) for mark in "/.-:")


def type_that_reads(value: str, wanted: Type) -> Type | None:
    """A type that would read a value which the wanted one does not: the same kind in another notation, or a wider."""
    if not (family := wanted.family):
        return None
    start = (wanted.spelling.format or "")[:2]  # so that the month stays first if the user has said so
    others = sorted(_NOTATIONS[family], key=lambda each: not (each.spelling.format or "").startswith(start))
    return next(_that_read(value, [*_PLAIN.get(family, []), *others]), None)


def notations_of(value: str, family: Family) -> list[Type]:
    """The types that read a value, or if none does, two that show how a notation is declared."""
    return list(_that_read(value, _NOTATIONS[family])) or _NOTATIONS[family][:2]


def can_be_declared(value: str, family: Family) -> bool:
    """Whether some type that is known here reads the value. A date may still have a format of its own."""
    return any(_that_read(value, _NOTATIONS[family]))


def declaration(field: str, value: str, family: Family, about: str | None = None) -> str:
    """The option that declares a field in the notation of this value, as in --type d=date(%d-%b-%y)."""
    return mention("--type", *(f"{field}={type}" for type in notations_of(value, family)), about=about)


def epoch_of(count: str) -> Type:
    """The unit in which a count since 1970 is a time of our age."""
    digits = Decimal(count).adjusted() + 1 if NUMBER.fullmatch(count) else 13
    format = "%s" if digits < 12 else "epoch-ms" if digits < 15 else "epoch-us" if digits < 18 else "epoch-ns"
    return Type("date", Spelling("%Y%m%d")) if digits == 8 else Type("datetime", Spelling(format))


def advice_on_filler(value: str) -> str:
    """The start of a remedy for a value that does not fit its type."""
    is_blank = is_filler(value) and not re.fullmatch(ACCOUNTING_ZERO, value)
    return say("If it stands for no value, give {--null:{}}. ", value) if is_blank else ""


def advice_on_number(field: str, example: str, input: str | None = None) -> str:
    """Only a decimal mark that reads the example is offered. Without an example, either may."""
    if example.strip() and not can_be_declared(example, "number"):
        return advice_on_filler(example) + say("Correct it, or compute a number from it with {-c}.", about=input)
    option = declaration(field, example, "number", input)
    return say("Give its decimal mark, as in {}, or compute a number with {-c}.", option)
