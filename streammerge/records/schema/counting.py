"""`Tally.add` for many values. The kernel counts the plain ones; each other form is taken out of the rest in turn."""

import numpy as np

from streammerge.kernel import values as plain
from streammerge.kernel.binding import Ints
from streammerge.kernel.texts import Texts
from streammerge.records.arrays import strings
from streammerge.records.arrays.arrow import pc
from streammerge.records.arrays.strings import Array, as_array, as_texts
from streammerge.records.schema import casts
from streammerge.records.schema.measures import Measures
from streammerge.records.schema.notations import FILLER, FORMS, MAY_HAVE_FORM, PLAIN_FORMS, any_of
from streammerge.records.schema.scalars import survives_float
from streammerge.records.schema.spelling import FEW, marked
from streammerge.records.schema.tally import COMPACT_FORMATS, SHOWN, Tally

_NAMES = {
    "12": plain.INTEGERS,
    "1.5": (plain.FRACTION,),
    "1.250": (plain.THOUSAND,),
    "2024-01-31": (plain.DATE,),
    "2024-01-31T13:05": (plain.DATETIME,),
    "13:05": (plain.TIME,),
    "true": (plain.TRUE, plain.FALSE),
    None: (plain.WORD,),
}
_DIGITS = b"0123456789"


def count(tally: Tally, cells: Texts, nulls: tuple[str, ...] | None, *, quoted: bool = False) -> None:
    """Add values to a tally. They are `quoted` if their format says that they are text."""
    if nulls is not None:
        cells = cells.nulled(marked(cells, nulls, usual=False))
        tally.forms[None] += plain.classified(cells).count_of(plain.MARKER, plain.ESCAPED_NULL)
    else:
        tally.markers += plain.classified(cells).count_of(plain.MARKER)
    rest = _without_plain(tally, cells, quoted)
    if len(rest) > FEW:
        others = _without_words(tally, as_array(rest))
        bare = as_texts(pc.ascii_trim(others, " "))
        tally.spaced |= bare.size < as_texts(others).size
        others = as_array(_without_plain(tally, bare, quoted))
        odd = strings.fullmatch(others, any_of(*PLAIN_FORMS))  # such as 1e3, or a day that does not exist
        tally.add(others.filter(odd).to_pylist(), (), strings=quoted)
        others = others.filter(pc.invert(odd))
        for form in FORMS:
            if len(others) > FEW and form not in PLAIN_FORMS:
                others = _take_out(tally, others, form, quoted)
        rest = as_texts(others)
    if len(rest):
        tally.add(rest.to_strings(), (), strings=quoted)


def count_stored(tally: Tally, values: Texts, nulls: tuple[str, ...] | None) -> None:
    """Of JSON values that are no strings. 12E3 is a number there, so it is spelt as no code is."""
    if (found := plain.classified(values)).count_of(plain.EXPONENT):
        exponents = found.among(plain.EXPONENT)
        values = values.patched(exponents, as_texts(strings.ascii_lower(as_array(values.filter(exponents)))))
    before = tally.forms.copy()
    count(tally, values, nulls)
    tally.unspelt.update({form: tally.forms[form] - before[form] for form in ("1.5", "1.250", "1e3")})


def _without_plain(tally: Tally, cells: Texts, quoted: bool) -> Texts:
    found = plain.classified(cells)
    tally.forms.update({name: number for name, forms in _NAMES.items() if (number := found.count_of(*forms))})
    tally.strings += quoted * found.count_of(*plain.NUMBERS, plain.TRUE, plain.FALSE)
    tally.measures |= Measures(found.digits, found.scale, found.least_scale, zoned=bool(found.zoned))
    tally.clocked |= bool(found.count_of(plain.DATETIME, plain.TIME))
    if found.digits in COMPACT_FORMATS and found.count_of(plain.INTEGER):
        tally.compact_dates += _compact_dates(found.integers[found.among(plain.INTEGER)])
    if found.count_of(plain.THOUSAND) and "1.250" not in tally.examples:
        tally.note("1.250", (cells[int(found.among(plain.THOUSAND).argmax())] or b"").decode())
    if tally.measures.digits == 19 and found.count_of(plain.BIG_INTEGER):  # which may be past 64 bits
        for value in cells.filter(found.among(plain.BIG_INTEGER)).to_strings():
            tally.measure("12", value)
    if not tally.measures.long and found.digits + found.scale > 15:  # a float gives back any 15 digits
        tally.measures |= Measures(long=_is_any_rounded(cells.filter(found.among(*plain.NUMBERS) & (cells.sizes > 15))))
    unsure = plain.EXPONENT, plain.OTHER
    return cells.filter(found.among(*unsure)) if found.count_of(*unsure) else cells.slice(0, 0)


def _compact_dates(integers: Ints) -> int:
    days = np.select([integers >= 10**13, integers >= 10**11], [integers // 10**6, integers // 10**4], integers)
    if not (are_in_range := (days > 1900_00_00) & (days < 2100_00_00)).any():
        return 0
    month, day = np.divmod(days[are_in_range] % 10**4, 100)
    return int(np.count_nonzero((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)))


def _is_any_rounded(numbers: Texts) -> bool:
    if len(numbers) > FEW:
        return bool(casts.rounded_by_float(as_array(numbers)).any())
    return not all(map(survives_float, numbers.to_strings()))


def _without_words(tally: Tally, values: Array) -> Array:
    others = values.filter(strings.fullmatch(values, f" *(?:{MAY_HAVE_FORM})(?s:.*)"))
    others = others.filter(strings.fullmatch(others, f" *(?:{any_of(*FORMS)}) *"))
    tally.forms[None] += len(values) - len(others)
    tally.fillers += strings.fullmatch(values, FILLER).true_count
    return others


def _take_out(tally: Tally, values: Array, form: str, quoted: bool) -> Array:
    mask = strings.fullmatch(values, FORMS[form].bare)
    if not mask.true_count:
        return values
    found, family = values.filter(mask), FORMS[form].family
    tally.forms[form] += len(found)
    tally.strings += len(found) * (quoted and family == "number")
    for value in pc.unique(found).to_pylist() if form in SHOWN and form not in tally.examples else ():
        tally.note(form, value)
    # The measures of these forms depend only on where their digits are.
    data, offsets = strings.buffers(found)
    shapes = strings.from_offsets(np.where((data - _DIGITS[0]) < len(_DIGITS), np.uint8(_DIGITS[1]), data), offsets)
    for shape in pc.unique(shapes).to_pylist() if family else ():
        tally.measure(form, shape)
    return values.filter(pc.invert(mask))
