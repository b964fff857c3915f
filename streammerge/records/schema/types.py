"""Field types: their names, what they say of a field's values, and how they widen across inputs."""

import re
from collections.abc import Mapping
from dataclasses import field, fields, replace
from datetime import datetime
from typing import Any, Literal, cast, get_args

from streammerge.errors import UsageError, shown, suggest
from streammerge.records.schema.notations import NOTATIONS, Family
from streammerge.structs import dataclass

Kind = Literal["text", "int", "decimal", "float", "bool", "date", "time", "datetime", "binary"]
KINDS: tuple[Kind, ...] = get_args(Kind)
NUMBERS: tuple[Kind, ...] = ("int", "decimal", "float")
DATES: tuple[Kind, ...] = ("date", "datetime")
ALIASES = {"string": "text", "integer": "int", "long": "int", "boolean": "bool", "day": "date"}

SAMPLE_SIZE = 1000

DEFAULTS: dict[Kind, str] = {
    "text": "",
    "int": "0",
    "decimal": "0",
    "float": "0.0",
    "bool": "false",
    "date": "1600-01-01",
    "time": "00:00:00",
    "datetime": "1600-01-01T00:00:00",
    "binary": "",
}

FAMILIES: dict[Kind, Family] = {
    **dict.fromkeys(NUMBERS, "number"),
    **dict.fromkeys(DATES, "date"),
    "time": "time",
    "bool": "bool",
}
EPOCHS = {"%s": 10**9, "epoch-s": 10**9, "epoch-ms": 10**6, "epoch-us": 10**3, "epoch-ns": 1}  # in nanoseconds


@dataclass(frozen=True, slots=True)
class Type:
    """How a field's values are ordered, matched, computed with and defaulted. It never rewrites them in CSV."""

    kind: Kind  # that every value has, and so what JSON and typed outputs make of them
    format: str | None = None  # as declared: a strptime format or an epoch, or for numbers the decimal mark
    basis: Literal["declared", "stored", "detected", "blank"] = "detected"  # blank: its input shows no value
    zone: str = "UTC"  # of times that carry none
    nulls: tuple[str, ...] | None = None  # as declared, in place of the usual markers
    # What most of the values are, even if `kind` is text:
    reads: Kind | None = None
    notation: str | None = None  # a name in `NOTATIONS`
    strays: bool = False  # some values are not in it
    quoted: bool = False  # most are strings in a format that could have stored them as numbers
    example: str = field(default="", compare=False)  # of a value that has two readings, or none that we know
    cells: bool = False  # its values are a workbook's, which are held as JSON is, but have markers as CSV has
    mixed: bool = False  # its values are of inputs that spell them differently, so each record's own type tells how
    is_levelled: bool = False  # its inputs differ in notation or zone, so an output with types gets plain values
    by_value: bool = False  # some input behind it stores or declares its numbers, or the inputs' notations differ
    # What the values showed, to choose a column type in binary output:
    digits: int = 0  # before the point; 20 or more for an integer past 64 bits
    scale: int = 0  # after the point, also of seconds
    least_scale: int = 0  # of the numbers that have a point
    long: bool = False  # a float would round some number
    zoned: bool = False
    as_date: str | None = None  # the format in which every one of its integers would be a date
    stored: Any = None  # the Arrow type, if every input stores the same one

    @property
    def certain(self) -> bool:
        return self.basis in ("declared", "stored")

    @property
    def is_stored(self) -> bool:
        """Whether its input holds values of a type, as Parquet and a table do, and not text that spells them."""
        return self.stored is not None or self.basis == "stored"

    @property
    def is_of_a_table(self) -> bool:
        return self.basis == "stored" and self.stored is None

    @property
    def family(self) -> Family | None:
        return FAMILIES.get(self.kind) or (FAMILIES[self.reads] if self.reads else None)

    @property
    def meant(self) -> Kind:
        """The kind that its values are read as, even if they are written as text."""
        return self.kind if self.kind in FAMILIES else self.reads or self.kind

    @property
    def way(self) -> str:
        """That of its notation. A declared format takes the place of one."""
        return NOTATIONS[self.notation].way if self.notation and not self.format else "plain"

    @property
    def is_long_number(self) -> bool:
        """Whether neither a 64-bit integer nor a float holds all its values."""
        return self.kind in NUMBERS and (self.digits > 19 if self.kind == "int" else self.long)

    @property
    def has_markers(self) -> bool:
        """Whether NA and its like are null, as they are unless the field is text."""
        return self.kind in FAMILIES or bool(self.reads and not self.strays)

    def read_as(self, kind: Kind) -> "Type":
        """The type that reads this field's values as `kind`, in their own notation and zone."""
        if FAMILIES.get(kind) == self.family and self.family:
            return replace(self, kind=kind)
        return replace(self, kind=kind, format=None, reads=None, notation=None)

    def spelt_like(self, own: "Type") -> "Type":
        """This type, for the values of one input whose `own` type says how it spells them."""
        reads = own.reads or (own.kind if own.family and self.kind == "text" else None)
        return replace(self, reads=reads, **{name: getattr(own, name) for name in _SPELLING})

    def unmeasured(self) -> "Type":
        """Without what only a binary column needs, so that it is equal for fields that are read alike."""
        return replace(self, digits=0, scale=0, least_scale=0, long=False, as_date=None)

    def __str__(self) -> str:
        return f"{self.kind}({self.format})" if self.format else self.kind


_SPELLING = "format", "zone", "nulls", "notation", "strays", "quoted", "example", "cells", "mixed"
TEXT = Type("text")
BLANK = Type("text", basis="blank")


def type_to_json(type: Type | None) -> dict[str, Any] | None:
    """The arguments that make `type` again, but for the Arrow type."""
    return {m.name: getattr(type, m.name) for m in fields(type) if m.name != "stored"} if type else None


def type_from_json(saved: Mapping[str, Any]) -> Type:
    nulls = saved.get("nulls")
    return Type(**{**saved, "nulls": None if nulls is None else tuple(nulls)})


def is_type_name(text: str) -> bool:
    name = text.partition("(")[0].strip().lower()
    return name in KINDS or name in ALIASES


def parse_type(text: str) -> Type:
    """Read `int`, `date(%d/%m/%Y)` or `decimal(,)`."""
    match = re.fullmatch(r"\s*(\w+)\s*(?:\((.+)\))?\s*", text)
    if not match or not is_type_name(text):
        raise UsageError(f"{shown(text)} is not a type.", suggest(text, KINDS, "types"))
    name, format = match[1].lower(), match[2]
    kind = cast(Kind, ALIASES.get(name, name))
    if format and not _takes_format(kind, format):
        raise UsageError(
            f"{shown(text)} has a format that {kind} cannot use.",
            "Dates and times take a strptime format, as in date(%d/%m/%Y), or a unit, as in datetime(epoch-ms); "
            "numbers take their decimal mark, as in decimal(,).",
        )
    return Type(kind, format, "declared")


def _takes_format(kind: Kind, format: str) -> bool:
    if kind in NUMBERS:
        return format in (",", ".")
    if format in EPOCHS:
        return kind == "datetime"
    if kind not in (*DATES, "time") or "%" not in format:
        return False
    try:
        datetime.strptime("", format)
    except (ValueError, re.error) as error:
        return str(error).startswith("time data")  # the format itself was understood
    return True


def declared_over(declared: Type, found: Type | None) -> Type:
    """A declared type with what the values showed: their notation, and the digits that a binary column must hold."""
    if declared.format in EPOCHS:
        return replace(declared, zoned=True, scale=9 if declared.format == "epoch-ns" else 0)
    if found and declared.family and found.family == declared.family:
        measures = {name: getattr(found, name) for name in ("digits", "scale", "least_scale", "zoned", "example")}
        if declared.format == ",":  # 1.250 was measured as a fraction
            measures["digits"] += found.scale
        measures["zoned"] |= "%z" in (declared.format or "")
        return replace(declared, notation=None if declared.format else found.notation, **measures)
    return replace(declared, zoned="%z" in (declared.format or ""))


def widen(a: Type | None, b: Type | None) -> Type | None:
    """The type that holds the values of both."""
    if a is None or b is None or a == b:
        return a or b
    if (a.basis == "blank") != (b.basis == "blank"):
        return b if a.basis == "blank" else a
    kind: Kind = a.kind if a.kind == b.kind else "text"
    for family in (NUMBERS, DATES):
        if a.kind in family and b.kind in family:
            kind = max(a.kind, b.kind, key=family.index)
    if kind == "float" and (a.long or b.long) and not any(each.kind == kind and each.certain for each in (a, b)):
        kind = "decimal"
    alike = a.family == b.family and a.notation == b.notation
    differ = not alike and any(
        each.way == "read" and each.notation != "007" for each in (a, b)
    )  # codes are no notation
    return replace(
        a,
        kind=kind,
        format=a.format if a.format == b.format else None,
        basis=a.basis if a.basis == b.basis else "detected",
        reads=a.reads if alike else None,
        notation=a.notation if alike else None,
        strays=a.strays or b.strays,
        digits=max(a.digits, b.digits),
        scale=max(a.scale, b.scale),
        least_scale=min(filter(None, [a.least_scale, b.least_scale]), default=0),
        is_levelled=False,
        by_value=a.by_value or b.by_value or (a.family == "number" == b.family and (a.certain or b.certain or differ)),
        long=a.long or b.long,
        zoned=a.zoned or b.zoned,
        as_date=a.as_date if a.as_date == b.as_date else None,
        stored=a.stored if b.stored is not None and a.stored == b.stored else None,
    )


def together(a: Type | None, b: Type | None) -> Type | None:
    """As `widen`, for a field that has the records of two inputs. It is `mixed` unless one reading suits both."""

    def spelling(type: Type) -> tuple[object, ...]:
        zone, notation = type.family == "date" and type.zone, type.way != "plain" and type.notation
        return type.format, notation, zone, type.nulls, a and b and a.family != b.family and type.has_markers

    wide = widen(a, b)
    if (
        not (a and b and wide)
        or "blank" in (a.basis, b.basis)
        or not (a.mixed or b.mixed or spelling(a) != spelling(b))
    ):
        return wide
    zone, nulls = a.zone if a.zone == b.zone else "UTC", a.nulls if a.nulls == b.nulls else None
    wide = replace(wide, mixed=True, format=None, zone=zone, nulls=nulls)
    if not a.family or a.family != b.family:
        return wide
    reads = max(a.meant, b.meant, key=KINDS.index)
    doubt = next((each for each in (a, b) if each.way in ("ambiguous", "unread")), TEXT)
    quoted = all(each.quoted and each.way == "plain" for each in (a, b))
    differ = a.is_levelled or b.is_levelled or spelling(a)[:3] != spelling(b)[:3]
    is_levelled = differ and doubt is TEXT and not (wide.strays or any(e.quoted and e.way == "plain" for e in (a, b)))
    kind = reads if is_levelled else wide.kind
    return replace(
        wide,
        kind=kind,
        reads=reads,
        notation=doubt.notation,
        example=doubt.example,
        quoted=quoted,
        is_levelled=is_levelled,
    )
