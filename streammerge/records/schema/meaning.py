"""When two values are the same. Keys are matched and fields are compared by this one rule.

Each value is given an *identity*, which is text, and two values are the same if their identities are. So matching is
an equivalence. The identity is the value's own text, but for these:

    null                an empty cell or a null marker
    a number            is spelt plainly, without an exponent or a fraction of zeros. Other zeros that end a fraction
                        go too, unless both sides are text in one notation, where 1.1 and 1.10 may be two codes.
    a boolean           is in lower case. Beside a table's column of them, so are 1, 0, t and f.
    a duration          that some side stores is in the largest unit that gives a whole number. So is an interval
                        that has no months
    a date or a time    is in ISO 8601, in UTC, without a fraction's last zeros, and without the time at midnight

Beside a field of text, only ISO 8601 is read, since `1E5` or `TRUE` may be a code there. Zeros and signs before a
number count unless the field's type is declared. `agree` settles all this for two sides, and `identities` applies it.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import pairwise

import numpy as np

from streammerge.kernel import values as plain
from streammerge.kernel.binding import Mask
from streammerge.kernel.texts import Texts, joined, lines_of
from streammerge.records.arrays import strings
from streammerge.records.arrays.arrow import pc
from streammerge.records.arrays.strings import NULL, Array, as_array, as_texts
from streammerge.records.schema import spelling
from streammerge.records.schema.column import Column
from streammerge.records.schema.folding import Folding, look
from streammerge.records.schema.notations import (
    DECIMAL,
    FORMS,
    ISO_DATE,
    ISO_DATETIME,
    ISO_TIME,
    MARKERS,
    MAY_HAVE_FORM,
    NOTATIONS,
    WITH_EXPONENT,
    any_of,
)
from streammerge.records.schema.scalars import DAY, moment_identity, number_text
from streammerge.records.schema.tally import Tally
from streammerge.records.schema.types import BLANK, TEXT, WIDEST, Type
from streammerge.structs import dataclass

_READ_FORMS = {form for notation in NOTATIONS.values() if notation.way == "read" for form in notation.forms}
_UNCOMMON = f" *(?:{MARKERS}|{any_of(*sorted(_READ_FORMS), 'true')}|{WITH_EXPONENT}) *"
_COMMON = f"{DECIMAL}|{ISO_DATE}|{ISO_DATETIME}|{ISO_TIME}|true|false"
_OVERLOOKED = "[€£¥₹\x85\u1680\u2028\u2029]"  # currencies, and the spaces that NFKC leaves
_RIVALS = "1.234,5", "1 234,5", "01/31/2024"  # which read some text otherwise than an earlier notation does
_PROBES = 9
_WITHOUT_MONTHS = r"P0M(-?[0-9]+)DT(-?[0-9]+\.[0-9]{9})S"


@dataclass(frozen=True)
class Reading:
    """How one side's values are given their identities."""

    type: Type  # its kind is text if no notation is read
    folding: Folding = Folding()
    keeps_zeros: bool = False
    date_zone: str = "UTC"  # whose midnight a date is
    bits: bool = False  # 1, 0, t and f are booleans, as databases export them
    durations: bool = False  # some side stores them, so 9000ms is 9s

    @property
    def declared(self) -> bool:
        return self.type.basis == "declared"

    @property
    def notation(self) -> object:
        """Equal for two readings that give the same text the same meaning."""
        type = self.type
        notation = type.spelling.notation if type.spelling.way == "read" and type.spelling.notation in _RIVALS else None
        return type.spelling.format, notation, type.spelling.zone if type.family == "date" else None


def agree(types: Sequence[Type | None], stored: Sequence[bool], folding: Folding) -> list[Reading]:
    """A reading for each side. `stored` says whose format holds values rather than text.

    A side with no type, or a blank one, follows the others.
    """
    shown = [type for type in types if type and type.basis != "blank"]
    declared = next((type for type in shown if type.basis == "declared"), None)
    valued = [type for type, holds in zip(types, stored, strict=True) if holds and type and _is_value(type)]
    leader = declared or next(iter(valued or [type for type in shown if _is_read(type)]), Type("decimal"))
    if not (declared or valued) and not all(map(_is_read, shown)):
        leader = TEXT
    notations = {type.spelling.notation for type in shown if type.family == "number"}
    zones = {type.spelling.zone for type in types if type}
    bits = any(type.kind == "bool" and (type.is_of_a_table or type is declared) for type in shown)
    durations = not declared and any(type.is_duration or type.is_interval for type in shown)
    of_dates = [type.spelling.notation for type in shown if type.family == "date" and type.spelling.way == "read"]
    readings = []
    for type in (type or BLANK for type in types):
        own = type if leader.family and _is_read(type) and not declared else leader
        read = type.read_as(WIDEST[own.family]) if own.family else replace(type, kind="text").spelt(notation=None)
        if of_dates and read.family == "date" == type.family and type.spelling.strays and _is_iso(type):
            read = read.spelt(notation=of_dates[0])  # for its strays, as ISO 8601 is read in any case
        if declared and not declared.family:
            read = type.read_as(declared.kind)
        follows = declared or (leader if shown and type.basis == "blank" else type)
        read = replace(read, basis="declared" if declared else "detected").spelt(strays=not follows.has_markers)
        keeps_zeros = not (declared or valued) and len(notations) < 2
        date_zone = type.spelling.zone if len(zones) == 1 else "UTC"
        readings.append(Reading(read, folding, keeps_zeros, date_zone, bits, durations))
    return readings


def _is_iso(type: Type) -> bool:
    return type.spelling.way == "plain" and not type.spelling.format


def _is_value(type: Type) -> bool:
    """Of a format that stores values: whether these are such, and not strings such as "7" or "31.01.2024"."""
    return _is_read(type) and not type.spelling.quoted and (type.family == "number" or type.spelling.way == "plain")


def _is_read(type: Type) -> bool:
    return (
        type.basis != "blank"
        and bool(type.family)
        and type.spelling.way != "unread"
        and type.spelling.notation != "007"
    )


def identities(column: Column, reading: Reading) -> Array:
    """Empty text is null."""
    type, text = reading.type, column.text()
    if reading.folding.trim:
        text = pc.utf8_trim_whitespace(text)
    # Stored values have no markers, unless some are declared.
    nulls = type.spelling.nulls or () if column.form == "stored" else type.spelling.nulls
    if (marked := spelling.marked(as_texts(text), nulls, usual=not type.spelling.strays)) is not None:
        text = pc.if_else(marked, NULL, text)
    text = strings.empty_to_null(text)
    if type.spelling.format or type.spelling.way in ("read", "ambiguous"):
        respelt = column.with_type(type).plain()
        if not reading.declared and strings.has_any(text, b" "):
            respelt = pc.if_else(pc.equal(pc.utf8_trim_whitespace(text), text), respelt, NULL)
        text = pc.if_else(text.is_valid(), pc.coalesce(respelt, text), NULL)
    if reading.bits:
        text = spelling.as_booleans(text)
    elif reading.durations:
        text = strings.patched(text, strings.fullmatch(text, _WITHOUT_MONTHS), strings.each(_as_duration))
        for fine, coarse in pairwise(("ns", "us", "ms", "s")):
            text = pc.replace_substring_regex(text, f"^(?:(0)|(-?[0-9]+)000){fine}$", rf"\1\2{coarse}")
    elif type.kind == "decimal":
        text = pc.coalesce(as_array(spelling.json_numbers(as_texts(text))), text) if reading.declared else text
        text = _numbers(text, reading)
        if type.stored is not None and strings.has_any(text, b"n"):  # as Arrow spells it
            text = pc.replace_substring_regex(text, "^nan$", "NaN")
    elif type.kind == "bool":
        text = strings.patched(text, strings.fullmatch(text, FORMS["true"].pattern), strings.ascii_lower)
    if not (reading.declared and not type.family):
        text = _moments(text, reading)
    return folded(text, reading.folding)


def _as_duration(interval: str) -> str:
    days, seconds = re.findall(_WITHOUT_MONTHS, interval)[0]
    return f"{int(days) * DAY + int(seconds.replace('.', ''))}ns"


def evident_identities(cells: Texts, reading: Reading) -> tuple[Texts, Mask | None]:
    """The identities of the values that most fields have, which depend on no notation, and which values are others."""
    type, found = reading.type, plain.classified(cells)
    if type.spelling.nulls or type.spelling.format or reading.bits or reading.durations:
        return cells, np.ones(len(cells), np.bool_)
    own = [plain.EMPTY, *plain.INTEGERS]
    if not reading.folding:
        own += [plain.WORD] * (not (reading.declared and type.family)) + [plain.DATE] * (reading.date_zone == "UTC")
    identities = cells.empty_to_null() if found.count_of(plain.EMPTY) else cells
    if found.all_are(*own):
        return identities, None
    others = ~found.among(*own)
    if found.count_of(plain.DATETIME) and not reading.folding and not (reading.declared and not type.family):
        instants = plain.instant_identities(cells, in_utc=type.spelling.zone == "UTC")
        read = ~instants.is_null()
        identities, others = identities.patched(read, instants.filter(read)), others & ~read
    if found.count_of(plain.FRACTION):
        fractions = np.flatnonzero(found.among(plain.FRACTION))
        others[fractions] = cells.take(fractions).last_bytes() == ord("0")
    return identities, others if others.any() else None


def doubtful_pairs(a: Array, b: Array) -> bool:
    """Whether any of these pairs of unequal texts may be equal or not, depending on the rest of their fields."""
    if _has_uncommon(a) or _has_uncommon(b):
        return True
    if not (alike := have_one_skeleton(as_texts(a), as_texts(b))).any():
        return False
    a, b = (pc.utf8_trim_whitespace(text.filter(alike)) for text in (a, b))
    by_value = Reading(Type("decimal"))
    if pc.equal(_numbers(a, by_value), _numbers(b, by_value)).true_count:
        return True
    return any(strings.fullmatch(text, any_of("1.250")).true_count for text in (a, b))


def plainly_unequal(a: Texts, b: Texts, readings: Sequence[Reading]) -> Mask:
    """Which of these pairs of unequal texts are sure to differ, whatever the rest of their fields holds."""
    (first, unsure_a), (second, unsure_b) = map(evident_identities, (a, b), readings)
    found = first.differ(second)
    if unsure_a is None and unsure_b is None:
        return found
    of_a, of_b = plain.classified(a), plain.classified(b)
    found &= ~np.logical_or.reduce([unsure for unsure in (unsure_a, unsure_b) if unsure is not None])
    if any(reading.type.spelling.nulls or reading.type.spelling.format or reading.bits for reading in readings):
        return found
    numbers = of_a.among(*plain.NUMBERS, plain.EMPTY) & of_b.among(*plain.NUMBERS, plain.EMPTY)
    booleans = of_a.among(plain.TRUE, plain.FALSE) & of_b.among(plain.TRUE, plain.FALSE)
    return found | ((numbers | booleans) & skeletons(a).differ(skeletons(b)) & (a.sizes + b.sizes > 0))


def looks_typed(column: Column) -> bool:
    """Whether most of these values seem to be numbers, dates or times. If most of an input's are, so are a batch's."""
    probes = column.take(np.arange(0, len(column), len(column) // _PROBES + 1))
    probes.count(tally := Tally())
    found = tally.type()
    return bool(
        found and found.family not in (None, "bool") and not (found.spelling.quoted and found.spelling.way == "plain")
    )


def skeletons(cells: Texts) -> Texts:
    """What is left of each value without all that an option or a notation of numbers could overlook."""
    return cells.once(_skeletons)


def _skeletons(cells: Texts) -> Texts:
    found, is_ascii = plain.skeletons(cells)
    if is_ascii:
        return found
    lines = look(joined(found, "\n").buffer().tobytes().decode()).casefold()  # no skeleton has a line end
    return plain.skeletons(lines_of(re.sub(_OVERLOOKED, "", lines).encode()))[0].nulled(cells.nulls())


def have_one_skeleton(a: Texts, b: Texts) -> Mask:
    return ~(skeletons(a).differ(skeletons(b)) | a.is_null())


def _has_uncommon(text: Array) -> bool:
    """Each test leaves fewer values for the next, slower one."""
    cells = as_texts(text)
    rest = cells.filter(
        plain.classified(cells).among(plain.MARKER, plain.EXPONENT, plain.TRUE, plain.FALSE, plain.OTHER)
    )
    rest = rest.filter(~spelling.matching(rest, _COMMON))
    rest = rest.filter(spelling.matching(rest, f" *(?:{MARKERS}|{MAY_HAVE_FORM})(?s:.*)"))
    return bool(spelling.matching(rest, _UNCOMMON).any())


def folded(text: Array, folding: Folding) -> Array:
    if folding.trim:
        text = strings.empty_to_null(pc.utf8_trim_whitespace(text))
    if not (folding.ignore_case or folding.normalize):
        return text
    text = strings.ascii_lower(text) if folding.ignore_case else text
    return strings.patched(text, pc.invert(pc.string_is_ascii(text)), strings.each(folding.apply))


def _numbers(text: Array, reading: Reading) -> Array:
    def without_zeros(numbers: Array) -> Array:
        return pc.ascii_rtrim(pc.ascii_rtrim(numbers, "0"), ".")

    def written_out(value: str) -> str:
        digits, e, exponent = number_text(Decimal(value) or Decimal(0)).partition("e")
        return digits.rstrip("0").rstrip(".") + e + exponent if e and "." in digits else digits + e + exponent

    if strings.has_any(text, b"eE"):
        exponents = strings.fullmatch(text, FORMS["1e3"].pattern if reading.keeps_zeros else WITH_EXPONENT)
        text = strings.patched(text, exponents, lambda some: spelling.each_distinct(some, written_out))
    if strings.has_any(text, b"."):
        fraction = "0+" if reading.keeps_zeros else "[0-9]*0"
        text = strings.patched(text, strings.fullmatch(text, rf"-?(?:0|[1-9][0-9]*)\.{fraction}"), without_zeros)
    return pc.if_else(pc.equal(text, "-0"), strings.literal("0"), text) if strings.has_any(text, b"-") else text


def _moments(text: Array, reading: Reading) -> Array:
    def in_utc(value: str) -> str:
        return moment_identity(value, reading.type.spelling.zone if ":" in value else reading.date_zone)

    if not (strings.has_any(text, b":") or reading.date_zone != "UTC"):
        return text
    others = f"{ISO_DATETIME}|{ISO_TIME}" + f"|{ISO_DATE}" * (reading.date_zone != "UTC")
    common = as_array(plain.instant_identities(as_texts(text), in_utc=reading.type.spelling.zone == "UTC"))
    rest = pc.and_(strings.fullmatch(text, others), common.is_null())
    return pc.coalesce(common, strings.patched(text, rest, lambda some: spelling.each_distinct(some, in_utc)))
