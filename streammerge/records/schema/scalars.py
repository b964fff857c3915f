"""What one piece of text means under a type. The vectorised casts must agree with this."""

import base64
import math
import re
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from functools import cache

from streammerge.records.schema.notations import ACCOUNTING_ZERO, ANY_NUMBER, CURRENCIES, NOT_FINITE, ZONE, respelt
from streammerge.records.schema.types import EPOCHS, NUMBERS, Spelling, Type

SECOND = 10**9
DAY = 86_400 * SECOND
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

NUMBER = re.compile(ANY_NUMBER)
_INTEGER = r"[+-]?[0-9]+"
_CLOCK = r"([0-9]{2})(?::([0-9]{2})(?::([0-9]{2})(?:[.,]([0-9]{1,9}))?)?)?"
_TIME = f"(?=..:){_CLOCK}"
_DATETIME = f"([0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}})(?:[Tt ]{_CLOCK}({ZONE})?)?"
_CURRENCY = rf"\s*+[{CURRENCIES}]?\s*+"
_AMOUNTS = {  # a minus may stand on either side of the currency, after the number, or as brackets around it
    mark: (
        rf"(?P<before>[-+(\u2212]?{_CURRENCY}[-+(\u2212]?)"
        rf"(?P<whole>[0-9]*|(?!0[^0-9])[0-9]{{1,3}}(?:[{group} '\u2019\xa0\u202f][0-9]{{3}})++"
        r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3})"
        rf"(?:[{mark}](?P<fraction>[0-9]*))?(?P<exponent>[eE][+-]?[0-9]{{1,9}})?(?P<after>[-)]?{_CURRENCY}[-)]?)"
    )
    for mark, group in (",.", ".,")
}
PANDAS_NULLS = "NAType", "NaTType"  # the names of their classes

Scalar = str | bytes | bool | int | float | Decimal


def read_value(text: str, type: Type) -> Scalar:
    """The value of non-empty text; ValueError if it does not fit.

    Exact numbers are Decimal. Dates and datetimes are nanoseconds since 1970, times since midnight.
    """
    if type.kind == "text":
        return text
    text = plain_spelling(text, type)
    if type.kind in NUMBERS:
        return _number(text, type)
    if type.kind == "bool":
        return bool(("false", "true").index(text.lower()))
    if type.kind == "binary":
        return base64.b64decode(text, validate=True)
    if type.kind == "time":
        return _since_midnight(*_matched(_TIME, text).groups())
    day, hour, minute, second, fraction, offset = _matched(_DATETIME, text).groups()
    if type.kind == "date" and hour is not None:
        raise ValueError(text)
    days = date.fromisoformat(day).toordinal() - _EPOCH.toordinal()
    wall = days * DAY + _since_midnight(hour, minute, second, fraction)
    return wall if type.kind == "date" else _instant(wall, zone_named(offset or type.spelling.zone))


def plain_spelling(text: str, type: Type) -> str:
    """Text that is in the type's format or notation, as a plain number or in ISO 8601; ValueError if it is not."""
    text = text.strip()
    if type.spelling.format in EPOCHS:
        return iso_instant(_since_epoch(text, EPOCHS[type.spelling.format])) + "Z"
    if type.spelling.format and type.kind in NUMBERS:
        return _amount(text, type.spelling.format)
    if type.spelling.format:
        moment = datetime.strptime(text, type.spelling.format)
        return {"date": moment.date(), "time": moment.time()}.get(type.kind, moment).isoformat()  # type: ignore[attr-defined,no-any-return]
    if (plain := respelt(text, type.spelling.notation) if type.spelling.notation else text) is None:
        raise ValueError(text)
    return plain


def iso_instant(instant: int) -> str:
    """Nanoseconds since 1970 on the clock of UTC, with no zeros at the end of the fraction."""
    seconds, fraction = divmod(instant, SECOND)
    try:
        whole = (datetime(1970, 1, 1) + timedelta(seconds=seconds)).isoformat()
    except OverflowError:
        raise ValueError(instant) from None
    return whole + f".{fraction:09}".rstrip("0").rstrip(".")


def moment_identity(text: str, zone: str = "UTC") -> str:
    """One spelling for all that are the same time in ISO 8601, by the clock of UTC. Any other text stays."""
    if len(text) < 5 or not (text[0].isdigit() and text[-1] != " " and (text[2] == ":" or text[4] == "-")):
        return text
    try:
        if text[2] == ":":
            return iso_instant(int(read_value(text, Type("time"))))[len("1970-01-01T") :]
        return iso_instant(int(read_value(text, Type("datetime", Spelling(zone=zone))))).removesuffix("T00:00:00")
    except ValueError:
        return text


def number_text(number: Decimal) -> str:
    """A finite number as JSON spells it, with an exponent only where it would otherwise be very long."""
    return format(number, "f" if -400 < number.adjusted() < 400 else "e")


def survives_float(text: str) -> bool:
    """Whether a float gives this plain number back."""
    return Decimal(repr(float(text))) == Decimal(text)


@cache
def zone_named(name: str) -> tzinfo:
    """A zone from its IANA name or its offset."""
    name = name.strip()
    if name in ("UTC", "GMT", "Z", "z"):
        return UTC
    if match := re.fullmatch(r"([+-])([0-9]{2}):?([0-5][0-9])?", name):
        offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
        return timezone(-offset if match[1] == "-" else offset)
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name)
    except (KeyError, OSError):
        raise ValueError(name) from None


def nanoseconds(moment: datetime, zone: tzinfo = UTC) -> int:
    aware = moment if moment.tzinfo else moment.replace(tzinfo=zone)
    return (aware - _EPOCH) // timedelta(microseconds=1) * 1000


def _matched(pattern: str, text: str) -> re.Match[str]:
    if match := re.fullmatch(pattern, text):
        return match
    raise ValueError(text)


def _number(text: str, type: Type) -> Decimal | float:
    if type.kind == "float":
        if not re.fullmatch(NOT_FINITE, text) and math.isinf(float(_matched(ANY_NUMBER, text)[0])):
            raise ValueError(text)
        return float(text)
    return Decimal(_matched(_INTEGER if type.kind == "int" else ANY_NUMBER, text)[0])


def _since_midnight(hour: str | None, minute: str | None, second: str | None, fraction: str | None) -> int:
    hours, minutes, seconds = int(hour or 0), int(minute or 0), int(second or 0)
    if hours > 23 or minutes > 59 or seconds > 59:
        raise ValueError(hour, minute, second)
    return (hours * 3600 + minutes * 60 + seconds) * SECOND + int((fraction or "").ljust(9, "0"))


def _instant(wall: int, zone: tzinfo) -> int:
    if zone is UTC:
        return wall
    offset = zone.utcoffset(datetime(1970, 1, 1) + timedelta(seconds=wall // SECOND)) or timedelta()
    return wall - int(offset.total_seconds()) * SECOND


def _amount(text: str, mark: str) -> str:
    if re.fullmatch(ACCOUNTING_ZERO, text):
        return "0"
    found = _matched(_AMOUNTS[mark], text)
    after = found["after"].lstrip("-") if found["fraction"] == "" else found["after"]  # 5.- has no cents
    signs = re.sub(r"[^-+()]", "", (found["before"] + after).replace("\u2212", "-"))
    if signs not in ("", "+", "-", "()") or not (found["whole"] or found["fraction"]) or mark in found["whole"]:
        raise ValueError(text)
    whole = re.sub("[^0-9]", "", found["whole"]).lstrip("0") or "0"
    fraction = f".{found['fraction']}" if found["fraction"] else ""
    return f"{'-' * (signs in ('-', '()'))}{whole}{fraction}{found['exponent'] or ''}"


def _since_epoch(text: str, unit: int) -> int:
    count = Decimal(_matched(ANY_NUMBER, text)[0])
    if count and not -10 < count.adjusted() < 22:
        raise ValueError(text)
    numerator, denominator = count.as_integer_ratio()
    instant, rest = divmod(numerator * unit, denominator)
    if rest:
        raise ValueError(text)
    return instant
