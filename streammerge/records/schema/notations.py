"""The ways in which text spells numbers, booleans, dates and times. This is the one table of them.

A value has one *form*: the first in `FORMS` that matches it whole, once outer spaces are gone. Any other value is a
word. A *notation* is a set of forms that one program writes, with the way to respell them plainly: as a JSON number,
or in ISO 8601. All else in streammerge reads plain spellings only. Both are named by an example.

The patterns are read by `re`, and bytewise by RE2, so no character class holds a character outside ASCII.
"""

import re
from datetime import date
from functools import cache
from typing import Literal

from streammerge.structs import dataclass

Family = Literal["number", "bool", "date", "time"]

BITS = {"1": "true", "t": "true", "0": "false", "f": "false"}  # booleans as databases export them
ALWAYS_NULL = "\\N"
MARKERS = r"(?i:#?n/a|na|null|none|nan)"  # null too, unless the field is text
CURRENCIES = "$€£¥₹"
_CURRENCY = f"(?:{'|'.join(map(re.escape, CURRENCIES))})"
ACCOUNTING_ZERO = f" *(?:{_CURRENCY} *-|- *{_CURRENCY}) *"  # as a spreadsheet's format for money writes it
# What people put for nothing or for zero, which says nothing of a field's family.
FILLER = f" *(?:-+|\u2013|\u2014)? *|{ACCOUNTING_ZERO}"

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = _MONTH_NAMES.split()
_MONTH = "(?i:sept|" + "|".join(f"{name[:3]}(?:{name[3:]})?" for name in _MONTHS) + ")"
_DAYS = "mon|tue|wed|thu|fri|sat|sun"
_SHORT_NAMES = "|".join([_DAYS, *(name[:3] for name in _MONTHS)])
_WEEKDAY = rf"(?:(?i:(?:{_DAYS})[a-z]{{0,6}})\.?,? )?"
_GAP = "(?: |\xa0|\u202f)"

INTEGER = "-?(?:0|[1-9][0-9]*)"
DECIMAL = INTEGER + r"(?:\.[0-9]+)?"
JSON_NUMBER = DECIMAL + "(?:[eE][+-]?[0-9]+)?"
_EXPONENT = "[eE][+-]?[0-9]{1,9}"
ANY_NUMBER = rf"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:{_EXPONENT})?"  # 007, +44 and .5 have a value too
NOT_FINITE = "(?i:[+-]?(?:nan|inf(?:inity)?))"
# No program writes 12E3 for a number, but many parts are called so.
_SCIENTIFIC = rf"(?:{INTEGER}\.[0-9]+|-?[0-9]|-[1-9][0-9]+){_EXPONENT}|[1-9][0-9]+(?:e[+-]?|E[+-])[0-9]{{1,9}}"
CODE = "[+0][0-9]+|[1-9][0-9]+E[0-9]+"
WITH_EXPONENT = DECIMAL + _EXPONENT
WHOLE_NUMBER = "[+-]?[0-9]+"  # which means the same in every notation
_HEAD = "-?[1-9][0-9]{0,2}"  # of a number in groups
_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9])"

ISO_DATE = "[0-9]{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12][0-9]|3[01])"
ISO_TIME = "(?:[01][0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9](?:[.,][0-9]{1,9})?)?"
ZONE = " ?(?:[Zz]|UTC|GMT|[+-][0-9]{2}(?::?[0-9]{2})?)"
ISO_DATETIME = f"{ISO_DATE}[Tt ]{ISO_TIME}(?:{ZONE})?"

_Y, _M, _D = "(?P<y>[0-9]{4})", "(?P<m>0?[1-9]|1[0-2])", "(?P<d>0?[1-9]|[12][0-9]|3[01])"
_LOW, _HIGH = "(?P<d>0?[1-9]|1[0-2])", "(?P<d>1[3-9]|2[0-9]|3[01])"  # a day that could be a month, and one that not
_NAMED, _NTH = rf"(?P<m>{_MONTH})\.?", rf"{_D}(?:st|nd|rd|th|\.)?"
_SECONDS = "(?P<S>[0-5][0-9])(?:[.,](?P<f>[0-9]{1,9}))?"
_CLOCK = rf"(?P<H>[01]?[0-9]|2[0-3]):(?P<M>[0-5][0-9])(?::{_SECONDS})?(?:{_GAP}?(?P<p>[AaPp])\.?[Mm]\.?)?"
_ZONED = rf"(?:(?: ?(?:UTC|GMT))?(?P<z>{ZONE})(?: \([A-Za-z ]+\))?)?"
_AT = f"(?:(?:[Tt]|,? {{1,2}}| at ){_CLOCK}{_ZONED})?"

# These only have to be recognised, so that they are never ordered as text.
_SIGNS = f"(?: *(?:[-+(%)]|{_CURRENCY}|\u2212|\xa0)){{0,4}} *"
_UNREAD_NUMBER = (
    f"{_SIGNS}(?:[0-9]{{1,3}}(?:(?:,|'|\u2019|{_GAP})[0-9]{{3}}|(?:,[0-9]{{2}})+,[0-9]{{3}})+(?:[.,][0-9]+)?"
    rf"|[0-9]{{1,3}}(?:\.[0-9]{{3}})+,[0-9]+|[0-9]+(?:[.,][0-9]+)?){_SIGNS}"
)
_WITH_CENTS = rf"-?[0-9]+(?:(?:[.,']|{_GAP})[0-9]{{3}})*[.,][0-9]{{2}}"
_CODES = (  # of ISO 4217
    "AED AFN ALL AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BHD BIF BMD BND BOB BRL BSD BTN BWP BYN BZD CAD CDF CHF "
    "CLP CNY COP CRC CUP CVE CZK DJF DKK DOP DZD EGP ERN ETB EUR FJD FKP GBP GEL GHS GIP GMD GNF GTQ GYD HKD HNL HRK "
    "HTG HUF IDR ILS INR IQD IRR ISK JMD JOD JPY KES KGS KHR KMF KPW KRW KWD KYD KZT LAK LBP LKR LRD LSL LYD MAD MDL "
    "MGA MKD MMK MNT MOP MRU MUR MVR MWK MXN MYR MZN NAD NGN NIO NOK NPR NZD OMR PAB PEN PGK PHP PKR PLN PYG QAR RON "
    "RSD RUB RWF SAR SBD SCR SDG SEK SGD SHP SLE SOS SRD SSP SYP SZL THB TJS TMT TND TOP TRY TTD TWD TZS UAH UGX USD "
    "UYU UZS VES VND VUV WST XAF XCD XOF XPF YER ZAR ZMW ZWG"
).replace(" ", "|")
_WITH_CODE = f"(?:{_CODES}) {_WITH_CENTS}|{_WITH_CENTS} (?:{_CODES}|[CD][Rr])"  # of a currency, or credit or debit
_OTHER_MONTH = (  # in French, German, Spanish, Italian, Dutch and Portuguese, as spreadsheets shorten them
    "(?:(?i:janv|févr|mars|avr|mai|juin|juil|août|déc|mär|mrz|okt|dez|ene|abr|ago|dic|gen|mag|giu|lug|ott|mrt|mei|fev)"
    "|[Ss]et|[Oo]ut)"  # which in capitals are more often words in a code
)
_UNREAD_DAYS = (
    rf"[0-9]{{1,2}}\.?[ /-]{_OTHER_MONTH}\.?[ /-][0-9]{{2}}(?:[0-9]{{2}})?",
    r"[0-9]{1,2}[/-][0-9]{1,2}[/-][0-9]{2}(?:[0-9]{2})?|[0-9]{1,2}\. ?[0-9]{1,2}\. ?[0-9]{4}(?:\.| ?[^0-9 ]{1,4}\.)?",
    r"[0-9]{4}\. ?[0-9]{1,2}\. ?[0-9]{1,2}\.",
    r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2})?,? [0-9]{1,4}[/.-][0-9]{1,2}[/.-][0-9]{1,4}",
    r"[0-9]{2}\.[0-9]{2}\.[0-9]{2}|[0-9]{4}[/.-][0-9]{1,2}[/.-][0-9]{1,2}|[0-9]{1,2}/[0-9]{4}",
    rf"[0-9]{{1,2}}(?:st|nd|rd|th|\.)?[ /-]?{_MONTH}\.?(?:,?[ /-]?[0-9]{{2,4}})?|[0-9]{{4}}[ /-]{_MONTH}[ /-][0-9]+",
    rf"{_MONTH}\.?[ /-]+[0-9]{{1,4}}(?:st|nd|rd|th)?(?:,?[ /-][0-9]{{2,4}})?",
    r"[0-9]{1,2}\.? (?:de )?[^0-9 ]{3,12} (?:de )?(?:19|20)[0-9]{2}|[0-9]{4}年[0-9]{1,2}月[0-9]{1,2}日",
)
_UNREAD_CLOCK = "[0-9]{1,2}[:.][0-9]{2}[-+:.,()/_ 0-9A-Za-z[\\]]{0,40}"


@dataclass(frozen=True)
class Form:
    family: Family | None
    pattern: str

    @property
    def bare(self) -> str:
        """The pattern without its groups, which can be combined with others."""
        return re.sub(r"\(\?P<\w>", "(?:", self.pattern)


FORMS = {
    # No value has two of the forms down to the booleans, so those may be tried in any order.
    "12": Form("number", INTEGER),
    "1.5": Form("number", rf"-?(?:0|[1-9][0-9]{{3,}})\.[0-9]+|{_HEAD}\.(?:[0-9]{{1,2}}|[0-9]{{4,}})"),
    "1.250": Form("number", rf"{_HEAD}\.[0-9]{{3}}"),
    "1e3": Form("number", _SCIENTIFIC),
    "2024-01-31": Form("date", f"{_Y}-(?P<m>0[1-9]|1[0-2])-(?P<d>0[1-9]|[12][0-9]|3[01])"),
    "2024-01-31T13:05": Form("date", ISO_DATETIME),
    "13:05": Form("time", ISO_TIME),
    "true": Form("bool", "(?i:true|false)"),
    "192.168.100.200": Form(None, rf"(?:{_OCTET}|[1-9][0-9]?)(?:\.{_OCTET}){{3}}"),
    "1,250": Form("number", rf"{_HEAD},[0-9]{{3}}"),
    "1,5": Form("number", f"{INTEGER},[0-9]+(?:{_EXPONENT})?"),
    "1,234.5": Form("number", rf"{_HEAD}(?:,[0-9]{{3}})+(?:\.[0-9]+)?"),
    "1.234,5": Form("number", rf"{_HEAD}(?:\.[0-9]{{3}})+(?:,[0-9]+)?"),
    "1 234,5": Form("number", f"{_HEAD}(?:{_GAP}[0-9]{{3}})+(?:,[0-9]+)?"),
    "007": Form("number", ANY_NUMBER),
    "1:05 PM": Form("time", _CLOCK),
    "2024-1-31 1:05 PM": Form("date", f"{_Y}-{_M}-{_D}{_AT}"),
    "20240131T1305": Form(
        "date", f"{_Y}(?P<m>[01][0-9])(?P<d>[0-3][0-9])T(?P<H>[0-2][0-9])(?P<M>[0-5][0-9])(?:{_SECONDS})?{_ZONED}"
    ),
    "2024/01/31": Form("date", f"{_Y}/{_M}/{_D}{_AT}"),
    "31.01.2024": Form("date", rf"{_D}\.{_M}\.{_Y}{_AT}"),
    "01/02/2024": Form("date", f"{_LOW}/{_M}/{_Y}{_AT}"),
    "31/01/2024": Form("date", f"{_HIGH}/{_M}/{_Y}{_AT}"),
    "01/31/2024": Form("date", f"{_M}/{_HIGH}/{_Y}{_AT}"),
    "31 Jan 2024": Form("date", f"{_WEEKDAY}{_NTH}[ /-]?{_NAMED},?[ /-]?{_Y}{_AT}"),
    "Jan 31, 2024": Form("date", f"{_WEEKDAY}{_NAMED}[ /-]{{1,2}}{_NTH}(?:, ?|[ /-]){_Y}{_AT}"),
    "31-01-24": Form("date", f"{_WEEKDAY}(?:{'|'.join(_UNREAD_DAYS)})(?:(?:[ Tt:,_-]+| at ){_UNREAD_CLOCK})?"),
    "13:05 CET": Form("time", r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)? ?(?:[A-Za-z]{1,4}|[+-][0-9:]{4,5})?"),
    "$5.00": Form("number", f"{_UNREAD_NUMBER}|{_WITH_CODE}"),
}
# How every form starts.
MAY_HAVE_FORM = rf"{_SIGNS}\.?[0-9]|[A-Z]{{3}} -?[0-9]|(?i:true|false|(?:{_SHORT_NAMES})[a-z]*[ ./,-])"
PLAIN_FORMS = tuple(FORMS)[: tuple(FORMS).index("true") + 1]
TWO_FACED = {
    "1.250": ("1234.5", "1.234,5"),
    "1,250": ("1,234.5", "1.234,5"),
    "01/02/2024": ("31/01/2024", "01/31/2024"),
}


@dataclass(frozen=True)
class Notation:
    forms: tuple[str, ...]
    way: Literal["plain", "read", "ambiguous", "unread"] = "read"
    marks: tuple[str, ...] = ()  # of numbers: the decimal mark, and then what may stand between groups

    @property
    def family(self) -> Family:
        family = FORMS[self.forms[0]].family
        assert family
        return family

    @property
    def pattern(self) -> str:
        return any_of(*self.forms)


_ISO = "2024-01-31", "2024-01-31T13:05"
# A field has the notation that fits most of its values, and of several, the first.
NOTATIONS = {
    "1234.5": Notation(("12", "1.5", "1.250"), "plain"),
    "1.2345E+03": Notation(("12", "1.5", "1.250", "1e3"), "plain"),
    "1,234.5": Notation(("12", "1.5", "1.250", "1,250", "1,234.5"), marks=(".", ",")),
    "1.234,5": Notation(("12", "1,5", "1,250", "1.250", "1.234,5"), marks=(",", ".")),
    "1 234,5": Notation(("12", "1,5", "1,250", "1 234,5"), marks=(",", " ", "\xa0", "\u202f")),
    "true": Notation(("true",), "plain"),
    "13:05": Notation(("13:05",), "plain"),
    "1:05 PM": Notation(("13:05", "1:05 PM")),
    "2024-01-31": Notation(_ISO, "plain"),
    "2024-1-31 1:05 PM": Notation((*_ISO, "2024-1-31 1:05 PM", "20240131T1305")),
    "2024/01/31": Notation(("2024/01/31",)),
    "31.01.2024": Notation(("31.01.2024",)),
    "31/01/2024": Notation(("31/01/2024", "01/02/2024")),
    "01/31/2024": Notation(("01/31/2024", "01/02/2024")),
    "31 Jan 2024": Notation(("31 Jan 2024", "Jan 31, 2024")),
    "007": Notation(("007",), "plain"),  # codes, which are ordered as numbers and are otherwise text
    "$5.00": Notation(("$5.00",), "unread"),
    "31-01-24": Notation(("31-01-24",), "unread"),
    "13:05 CET": Notation(("13:05 CET",), "unread"),
    # A field has one of these if its values do not show which of `TWO_FACED`'s notations it has.
    **{form: Notation((form,), "ambiguous") for form in TWO_FACED},
}


def any_of(*forms: str) -> str:
    return "|".join(FORMS[form].bare for form in forms)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


def is_marker(value: str) -> bool:
    return bool(_compiled(MARKERS).fullmatch(value))


def is_filler(value: str) -> bool:
    return bool(_compiled(FILLER).fullmatch(value))


def form_of(value: str) -> str | None:
    """None for a word."""
    if not _compiled(MAY_HAVE_FORM).match(value):
        return None
    form = next((name for name, form in FORMS.items() if _compiled(form.pattern).fullmatch(value)), None)
    return "31-01-24" if form in _ISO and not day_exists(value) else form


def day_exists(iso: str) -> bool:
    try:
        return bool(date.fromisoformat(iso[:10]))
    except ValueError:
        return False


def respelt(value: str, name: str) -> str | None:
    """The plain spelling of a value in a notation, or None if it is not in it.

    In an ambiguous notation, only a value that means the same either way has one.
    """
    notation = NOTATIONS[name]
    if notation.way == "ambiguous":
        first, second = (respelt(value, rival) for rival in TWO_FACED[name])
        return first if first == second else None
    if notation.way != "read" or (notation.marks and _compiled(WHOLE_NUMBER).fullmatch(value)):
        return value
    for form in notation.forms:
        if not (match := _compiled(FORMS[form].pattern).fullmatch(value)):
            continue
        if form in PLAIN_FORMS and not notation.marks:
            return value
        if notation.marks:
            mark, *separators = notation.marks
            return value.translate({ord(mark): ".", **dict.fromkeys(map(ord, separators))})
        parts = match.groupdict()
        if (name, form) == ("01/31/2024", "01/02/2024"):
            parts["m"], parts["d"] = parts["d"], parts["m"]
        return _iso(parts)
    return None


def _iso(parts: dict[str, str]) -> str | None:
    day = clock = ""
    if "y" in parts:
        month = parts["m"].lower()
        number = month if month.isdigit() else next(n for n, name in enumerate(_MONTHS, 1) if name.startswith(month))
        day = f"{parts['y']}-{number:0>2}-{parts['d']:0>2}"
    if parts.get("H"):
        hour = int(parts["H"])
        if half := parts.get("p"):
            if hour > 12:
                return None
            hour = hour % 12 + 12 * (half in "Pp")
        fraction = f".{parts['f']}" if parts["f"] else ""
        clock = f"{hour:02}:{parts['M']}:{parts['S'] or '00'}{fraction}{(parts.get('z') or '').strip()}"
    return "T".join(filter(None, [day, clock]))
