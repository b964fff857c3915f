"""Counting the forms of a field's values, and the type that the counts give.

Counts only add up, so the type does not depend on the order of the values or on how they were cut into batches.

    family      the one that more than half of the values have, leaving nulls and fillers aside; else the field is text
    notation    the one of that family that fits the most values
    ambiguous   if some value has two readings, and the others show both of them, or neither; but 1.250 alone is plain
    kind        that of the family if every value is spelt plainly; else text
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import field, replace
from decimal import Decimal

from streammerge.records.schema.measures import Measures
from streammerge.records.schema.notations import (
    ALWAYS_NULL,
    FORMS,
    NOTATIONS,
    TWO_FACED,
    ZONE,
    Family,
    form_of,
    is_filler,
    is_marker,
    respelt,
)
from streammerge.records.schema.scalars import survives_float
from streammerge.records.schema.types import JSON_TEXT, TEXT, Kind, Spelling, Type
from streammerge.structs import dataclass

MOST_MEMBERS = 1000
SHOWN = (*TWO_FACED, *(name for name, notation in NOTATIONS.items() if notation.way == "unread"))
_ZONED = f".*:[0-9.,]+(?: ?[AaPp][.]?[Mm][.]?)?{ZONE}.*"
COMPACT_FORMATS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}  # by the number of digits
_COMPACT_DATE = re.compile("(?:19|20)[0-9]{2}(?:0[1-9]|1[0-2])(?:0[1-9]|[12][0-9]|3[01])(?:[0-9]{4}|[0-9]{6})?")
_POINTS, _COMMAS = ("1.5", "1e3", "1,234.5"), ("1,5", "1.234,5", "1 234,5")
_SHOWING = {"1.250": (_POINTS, _COMMAS), "1,250": (_POINTS, _COMMAS), "01/02/2024": (["31/01/2024"], ["01/31/2024"])}


@dataclass(slots=True)
class Tally:
    forms: Counter[str | None] = field(default_factory=Counter)  # None counts the words
    examples: dict[str, str] = field(default_factory=dict)  # for the forms in `SHOWN`, a value that is in doubt
    strings: int = 0  # numbers and booleans that JSON or Parquet holds as text
    unspelt: Counter[str | None] = field(default_factory=Counter)  # of `forms`, the fractions that JSON stores
    markers: int = 0  # NA and its like
    fillers: int = 0  # those of the words that are only dashes or spaces
    stored: int = 0  # values in a column that has a type of its own, whatever they spell
    compact_dates: int = 0  # integers such as 20240131
    spaced: bool = False  # some value has outer spaces
    clocked: bool = False  # some date has a time
    measures: Measures = Measures()
    # These are counted only for a column of structs or lists:
    openings: frozenset[str] = frozenset()  # how JSON values start: with {, [ or ", or else with "?"
    members: dict[str | None, "Tally"] = field(default_factory=dict)  # the elements of arrays are under None

    def add(self, values: Iterable[str], nulls: tuple[str, ...] | None = None, *, strings: bool = False) -> None:
        """Count values one by one. `counting.count` does the same for many."""
        for value, count in Counter(values).items():
            bare = value.strip(" ")
            if not value or (value in nulls if nulls is not None else value == ALWAYS_NULL or is_marker(value)):
                self.markers += count * bool(value)
                continue
            form = form_of(bare)
            self.forms[form] += count
            self.fillers += count * (not form and is_filler(value))
            if not (form and (family := FORMS[form].family)):
                continue
            self.spaced |= bare != value
            self.strings += count * (strings and family in ("number", "bool"))
            self.compact_dates += count * bool(_COMPACT_DATE.fullmatch(bare))
            self.note(form, bare)
            self.measure(form, bare)

    def note(self, form: str, value: str) -> None:
        if form in SHOWN and form not in self.examples and (form not in TWO_FACED or not respelt(value, form)):
            self.examples[form] = value

    def measure(self, form: str, value: str) -> None:
        family = FORMS[form].family
        if form in ("12", "1.5", "1.250", "1e3"):
            number = Decimal(value)
            digits, scale = max(number.adjusted() + 1, 1), max(-int(number.as_tuple().exponent), 0)
            digits += digits == 19 and not -(2**63) <= number < 2**63
            self.measures |= Measures(digits, scale, scale, long=not survives_float(value))
        elif family == "number":  # only a declared type stores these, and any mark may prove to be the point
            last = re.search("[.,]([0-9]+)[^.,]*$", value)
            scale = len(last[1]) if last else 0
            self.measures |= Measures(sum(map(str.isdigit, value)), scale, scale)
        elif family != "bool":
            fraction = re.search(":[0-9]{2}[.,]([0-9]+)", value)
            self.measures |= Measures(
                scale=len(fraction[1]) if fraction else 0, zoned=bool(re.fullmatch(_ZONED, value))
            )
            self.clocked |= ":" in value or form == "20240131T1305"

    def merge(self, other: "Tally") -> None:
        self.forms.update(other.forms)
        self.examples = other.examples | self.examples
        self.strings += other.strings
        self.unspelt.update(other.unspelt)
        self.markers += other.markers
        self.fillers += other.fillers
        self.compact_dates += other.compact_dates
        self.stored += other.stored
        self.spaced |= other.spaced
        self.clocked |= other.clocked
        self.measures |= other.measures
        self.openings |= other.openings
        for name, tally in other.members.items():
            self.members.setdefault(name, Tally()).merge(tally)
        self.forget_if_too_wide()

    def forget_if_too_wide(self) -> None:
        """Objects with so many names have data in them, and are no structs."""
        if len(self.members) > MOST_MEMBERS:
            self.openings |= {"?"}
            self.members = {}

    def member_type(self) -> Type | None:
        """As `type`, for values that are nested in others, where no text stands for null or for a number."""
        type = self.type()
        if len(self.openings) > 1 or (self.openings & {"{", "["} and not (type and type.nested)):
            return JSON_TEXT
        if self.openings == {"?"} and (type or TEXT).kind == "text":  # numbers beside booleans
            return JSON_TEXT
        return (type or TEXT).spelt(nulls=()) if self.openings else None

    @property
    def has_only_integers(self) -> bool:
        return list(+self.forms) == ["12"] and not (self.strings or self.spaced)

    def type(self) -> Type | None:
        """None if there has been no value."""
        if self.members and self.openings in ({"{"}, {"["}):
            return Type("text", nested=tuple((name, tally.member_type()) for name, tally in self.members.items()))
        forms = +self.forms
        if not (total := forms.total()):
            return None
        families = Counter[Family | None]({None: -self.fillers})
        for form, count in forms.items():
            families[FORMS[form].family if form else None] += count
        family, count = families.most_common(1)[0]
        if not family or 2 * count <= total - self.fillers:
            return TEXT
        if self.strings:  # a stored number fits any notation, as an integer does, and shows none
            forms = forms - self.unspelt + Counter({"12": self.unspelt.total()})
        fits = {name: sum(filter(None, map(forms.get, n.forms))) for name, n in NOTATIONS.items() if n.family == family}
        notation = max(fits, key=fits.__getitem__)
        strays = fits[notation] < total or notation == "007"
        doubted = next(
            (form for form in reversed(NOTATIONS[notation].forms) if forms[form] and form in self.examples), None
        )
        undecided = False
        if doubted in TWO_FACED:
            first, second = (any(forms[form] for form in showing) for showing in _SHOWING[doubted])
            undecided = doubted == "1.250" and not (first or second)
            if first == second and not undecided:
                notation = doubted
        reads = self._kind(family)
        as_date = COMPACT_FORMATS.get(self.measures.digits) if self.compact_dates == total else None
        plain = NOTATIONS[notation].way == "plain" and not (strays or self.spaced or self.strings)
        return Type(
            reads if plain else "text",
            Spelling(
                notation=notation,
                strays=strays,
                quoted=2 * self.strings > count,
                undecided=undecided,
                example=self.examples.get(doubted or "", ""),
            ),
            reads=reads,
            measures=replace(self.measures, as_date=as_date),
        )

    def _kind(self, family: Family) -> Kind:
        if family == "number" and self.forms["1e3"]:
            return "decimal" if self.measures.long else "float"
        if family == "number":
            return "decimal" if self.measures.scale else "int"
        return ("datetime" if self.clocked else "date") if family == "date" else family


def detect(values: Iterable[str], *, strings: bool = False) -> Type | None:
    """The type of these values, or None if all are null. With `strings`, none of them is a number or a boolean."""
    tally = Tally()
    tally.add(values, strings=strings)
    return tally.type()
