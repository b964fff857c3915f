"""Field types: their names, what they say of a field's values, and how they widen across inputs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import field, fields, replace
from datetime import datetime
from typing import Any, Literal, cast, get_args

from streammerge.errors import UsageError, shown, suggest
from streammerge.records.schema.measures import Measures
from streammerge.records.schema.notations import NOTATIONS, Family
from streammerge.structs import dataclass

Kind = Literal["text", "int", "decimal", "float", "bool", "date", "time", "datetime", "binary"]
KINDS: tuple[Kind, ...] = get_args(Kind)
NUMBERS: tuple[Kind, ...] = ("int", "decimal", "float")
DATES: tuple[Kind, ...] = ("date", "datetime")
WIDEST: dict[str | None, Kind] = {"number": "decimal", "date": "datetime", "time": "time", "bool": "bool"}  # by family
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
class Spelling:
    """How one input writes a field's values as text. Its rows keep this wherever they go."""

    format: str | None = None  # as declared: a strptime format or an epoch, or for numbers the decimal mark
    zone: str = "UTC"  # of times that carry none
    nulls: tuple[str, ...] | None = None  # as declared, in place of the usual markers
    notation: str | None = None  # a name in `NOTATIONS`
    strays: bool = False  # some values are not in it
    quoted: bool = False  # most are strings in a format that could have stored them as numbers
    undecided: bool = False  # it has numbers such as 1.250, and no other value shows that the point is a decimal one
    example: str = field(default="", compare=False)  # of a value that has two readings, or none that we know
    cells: bool = False  # the values are a workbook's, which are held as JSON is, but have markers as CSV has
    mixed: bool = False  # they are of inputs that spell them differently, so each record's own rows tell how

    @property
    def way(self) -> str:
        """That of its notation. A declared format takes the place of one."""
        return NOTATIONS[self.notation].way if self.notation and not self.format else "plain"


@dataclass(frozen=True, slots=True)
class Type:
    """What a field's values mean: how they are ordered, matched, computed with and defaulted."""

    kind: Kind  # that every value has, and so what JSON and typed outputs make of them
    spelling: Spelling = Spelling()
    basis: Literal["declared", "stored", "detected", "blank"] = "detected"  # blank: its input shows no value
    reads: Kind | None = None  # what most of the values are, even if `kind` is text
    is_levelled: bool = False  # its inputs differ in notation or zone, so an output with types gets plain values
    by_value: bool = False  # some input behind it stores or declares its numbers, or the inputs' notations differ
    measures: Measures = Measures()
    stored: Any = None  # the Arrow type, if every input stores the same one
    encoding: Any = None  # the Arrow type and metadata that a frame has it in, such as a dictionary
    # If all its values are objects, the type of each member by name. If they are arrays, that of the elements, under
    # None. Where a member's values have no one type, this is empty, and a column has them as JSON text.
    nested: "Nested | None" = None

    @property
    def certain(self) -> bool:
        return self.basis in ("declared", "stored")

    @property
    def is_stored(self) -> bool:
        """Whether its input holds values of a type, as Parquet and a table do, and not text that spells them."""
        return self.stored is not None or self.basis == "stored"

    @property
    def reads_bits(self) -> bool:
        """Whether 1, 0, t and f are its values too."""
        return self.kind == "bool" and self.basis == "declared"

    @property
    def is_plain(self) -> bool:
        """Whether its values are read as they are spelt."""
        return not (self.reads_bits or self.spelling.format) and self.spelling.way in ("plain", "unread")

    @property
    def is_duration(self) -> bool:
        """Whether it is text that spells Arrow's durations, as in 90s."""
        return self.stored is not None and str(self.stored).startswith("duration")

    @property
    def is_interval(self) -> bool:
        """Whether it is text that spells months, days and a time, which have no one order."""
        return self.stored is not None and str(self.stored).endswith("_interval")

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
    def is_long_number(self) -> bool:
        """Whether neither a 64-bit integer nor a float holds all its values."""
        return self.kind in NUMBERS and (self.measures.digits > 19 if self.kind == "int" else self.measures.long)

    @property
    def has_markers(self) -> bool:
        """Whether NA and its like are null, as they are unless the field is text."""
        return self.kind in FAMILIES or bool(self.reads and not self.spelling.strays)

    @property
    def is_code(self) -> bool:
        """Whether most values are such as 007 or +44, which are ordered as numbers. JSON's strings are only text."""
        return self.kind == "text" and self.spelling.notation == "007" and not self.spelling.quoted

    @property
    def has_decimal_commas(self) -> bool:
        own = self.spelling
        if own.way == "unread" and self.family == "number":
            return bool(re.search(r",[0-9]{1,2}[^0-9]*$", own.example))
        return own.way == "read" and NOTATIONS[own.notation or ""].marks[:1] == (",",)

    def beside_decimal_commas(self) -> "Type":
        """Its writer has used them elsewhere, so 1.250 may well be over a thousand."""
        if not self.spelling.undecided:
            return self
        return replace(self, kind=self.kind if self.certain else "text").spelt(notation="1.250", undecided=False)

    def spelt(self, **changes: Any) -> "Type":
        return replace(self, spelling=replace(self.spelling, **changes))

    def as_mixed(self, **changes: Any) -> "Type":
        """For values that each input spells in its own way. They are read in the plain notation."""
        notation = None if self.spelling.way == "read" or self.spelling.format else self.spelling.notation
        return self.spelt(mixed=True, format=None, notation=notation, **changes)

    def measured(self, **changes: Any) -> "Type":
        return replace(self, measures=replace(self.measures, **changes))

    def read_as(self, kind: Kind) -> "Type":
        """The type that reads this field's values as `kind`, in their own notation and zone."""
        if FAMILIES.get(kind) == self.family and self.family:
            return replace(self, kind=kind)
        return replace(self, kind=kind, reads=None).spelt(format=None, notation=None)

    def spelt_like(self, own: "Type") -> "Type":
        """This type, for the values of one input whose `own` type says how it spells them."""
        reads = own.reads or (own.kind if own.family and self.kind == "text" else None)
        return replace(self, reads=reads, spelling=own.spelling)

    def __str__(self) -> str:
        return f"{self.kind}({self.spelling.format})" if self.spelling.format else self.kind


Nested = tuple[tuple[str | None, Type | None], ...]
TEXT = Type("text")
JSON_TEXT = Type("text", nested=())
BLANK = Type("text", basis="blank")


def type_to_json(type: Type | None) -> dict[str, Any] | None:
    """One flat table of all but the Arrow type."""
    if type is None:
        return None
    parts = type, type.spelling, type.measures
    flat = {each.name: getattr(part, each.name) for part in parts for each in fields(part)}
    own = {
        name: value
        for name, value in flat.items()
        if name not in ("spelling", "measures", "stored", "encoding", "nested")
    }
    return own if type.nested is None else own | {"nested": [[name, type_to_json(each)] for name, each in type.nested]}


def type_from_json(saved: Mapping[str, Any]) -> Type:
    def members(part: type) -> dict[str, Any]:
        return {each.name: flat[each.name] for each in fields(part) if each.name in flat}

    flat = {name: tuple(value) if isinstance(value, list) else value for name, value in saved.items()}
    if "nested" in flat:
        flat["nested"] = tuple((name, each and type_from_json(each)) for name, each in flat["nested"])
    return Type(**members(Type), spelling=Spelling(**members(Spelling)), measures=Measures(**members(Measures)))


def is_type_name(text: str) -> bool:
    name = text.partition("(")[0].strip().lower()
    return name in KINDS or name in ALIASES


def parse_type(text: str) -> Type:
    """Read `int`, `date(%d/%m/%Y)` or `decimal(,)`."""
    match = re.fullmatch(r"\s*(\w+)\s*(?:\((.+)\))?\s*", text)
    if not match or not is_type_name(text):
        advice = f"Did you mean datetime({text})?" if text in EPOCHS else suggest(text, KINDS, "types")
        raise UsageError(f"{shown(text)} is not a type.", advice)
    name, format = match[1].lower(), match[2]
    kind = cast(Kind, ALIASES.get(name, name))
    if format and not _takes_format(kind, format):
        raise UsageError(
            f"{shown(text)} has a format that {kind} cannot use.",
            "Dates and times take a strptime format, as in date(%d/%m/%Y), or a unit, as in datetime(epoch-ms); "
            "numbers take their decimal mark, as in decimal(,).",
        )
    return Type(kind, Spelling(format), "declared")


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
    format = declared.spelling.format
    if format in EPOCHS:
        return declared.measured(zoned=True, scale=9 if format == "epoch-ns" else 0)
    if not (found and declared.family and found.family == declared.family):
        return declared.measured(zoned="%z" in (format or ""))
    shown = found.measures
    digits = shown.digits + (shown.scale if format == "," else 0)  # 1.250 was measured as a fraction
    measures = Measures(digits, shown.scale, shown.least_scale, zoned=shown.zoned or "%z" in (format or ""))
    notation = None if format else found.spelling.notation
    undecided = found.spelling.undecided and not format
    return replace(declared, measures=measures).spelt(
        notation=notation, undecided=undecided, example=found.spelling.example
    )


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
    measures, one, other = a.measures | b.measures, a.spelling, b.spelling
    if kind == "float" and measures.long and not any(each.kind == kind and each.certain for each in (a, b)):
        kind = "decimal"
    alike = a.family == b.family and one.notation == other.notation
    differ = not alike and any(each.way == "read" for each in (one, other))
    are_values = a.family == "number" == b.family and (a.certain or b.certain or differ)
    spelling = replace(
        one,
        format=one.format if one.format == other.format else None,
        notation=one.notation if alike else None,
        strays=one.strays or other.strays,
        undecided=one.undecided and other.undecided,
    )
    return Type(
        kind,
        spelling,
        basis=_basis_of_both(a, b),
        reads=a.reads if alike else None,
        by_value=a.by_value or b.by_value or are_values,
        measures=measures,
        stored=_stored_in_both(a, b),
        encoding=a.encoding if a.encoding == b.encoding else None,
        nested=_nested_in_both(a, b),
    )


def _basis_of_both(a: Type, b: Type) -> Any:
    """Every stored integer or boolean fits the declared type, which alone reads the other input's 007 or t."""
    if {a.basis, b.basis} == {"declared", "stored"} and a.kind == b.kind in ("int", "bool"):
        return "declared"
    return a.basis if a.basis == b.basis else "detected"


def _stored_in_both(a: Type, b: Type) -> Any:
    """Only its Arrow type says that a field has durations, so those of two units get the finer."""
    if a.is_duration and b.is_duration:
        return max(a.stored, b.stored, key=lambda arrow: ("s", "ms", "us", "ns").index(arrow.unit))
    return a.stored if b.stored is not None and a.stored == b.stored else None


def _nested_in_both(a: Type, b: Type) -> Nested | None:
    def member(one: Type | None, other: Type | None) -> Type | None:
        wide = widen(one, other)
        if not (one and other and wide) or wide.kind != "text":
            return wide
        are_strings = all(each.kind in ("text", *DATES, "time") for each in (one, other))
        return wide if are_strings else JSON_TEXT

    if a.nested is None or b.nested is None:
        return None if a.nested is b.nested else ()
    first, second = dict(a.nested), dict(b.nested)
    if not (first and second) or (None in first) != (None in second):
        return ()
    return tuple((name, member(first.get(name), second.get(name))) for name in first | second)


def together(a: Type | None, b: Type | None) -> Type | None:
    """As `widen`, for a field that has the records of two inputs. It is `mixed` unless one reading suits both."""
    wide = widen(a, b)
    if not wide:
        return None
    if not (a and b) or "blank" in (a.basis, b.basis):
        return _beside_no_values(wide, [each or BLANK for each in (a, b)])
    both = one, other = a.spelling, b.spelling
    notations_differ = _notation_of(a) != _notation_of(b)
    markers_differ = one.nulls != other.nulls or (a.family != b.family and a.has_markers != b.has_markers)
    if not (one.mixed or other.mixed or notations_differ or markers_differ):
        return wide
    zone, nulls = one.zone if one.zone == other.zone else "UTC", one.nulls if one.nulls == other.nulls else None
    wide = wide.spelt(mixed=True, format=None, zone=zone, nulls=nulls)
    if not a.family or a.family != b.family:
        return wide
    reads = max(a.meant, b.meant, key=KINDS.index)
    doubt = next((each for each in both if each.way in ("ambiguous", "unread")), Spelling())
    are_strings = [each.quoted and each.way == "plain" for each in both]
    differ = a.is_levelled or b.is_levelled or notations_differ
    is_levelled = differ and not (doubt.notation or wide.spelling.strays or any(are_strings))
    wide = replace(wide, kind=reads if is_levelled else wide.kind, reads=reads, is_levelled=is_levelled)
    if reads == "datetime" and one.zone != other.zone:  # so that they are stored as instants
        wide = replace(wide, stored=None, encoding=None).measured(zoned=True)
    return wide.spelt(notation=doubt.notation, example=doubt.example, quoted=all(are_strings))


def _beside_no_values(wide: Type, both: Sequence[Type]) -> Type:
    """An input that shows no value may still have null markers. Unless they are declared, they cost no notation."""
    blanks = [each.spelling for each in both if each.basis == "blank"]
    differ = both[0].spelling.nulls != both[1].spelling.nulls
    matter = wide.spelling.way == "plain" or any(each.nulls for each in blanks)
    return wide.as_mixed(nulls=None) if (differ and matter) or any(each.mixed for each in blanks) else wide


def _notation_of(type: Type) -> tuple[object, ...]:
    """Equal for two types that write the same value in the same way."""
    own = type.spelling
    return own.format, own.way != "plain" and own.notation, type.family == "date" and own.zone
