"""The ways in which logs write a timestamp, as patterns over bytes with a named group for each part."""

import re

from streammerge.errors import UsageError, shown
from streammerge.formats.log.zones import MEANINGS
from streammerge.messages import say
from streammerge.structs import dataclass

LONGEST_STAMP = 128  # bytes
_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
MONTHS = [name[:3] for name in _MONTH_NAMES]

_YEAR, _MONTH, _DAY = "[0-9]{4}", "(?:0[1-9]|1[0-2])", "(?:0[1-9]|[12][0-9]|3[01])"
_SHORT_MONTH, _SHORT_DAY = "(?:1[0-2]|0?[1-9])", "(?:3[01]|[12][0-9]|0?[1-9])"
_HOUR, _MINUTE, _SECOND = "(?:2[0-3]|[01]?[0-9])", "[0-5][0-9]", "(?:[0-5][0-9]|60)"
_OFFSET = "[+-](?:0[0-9]|1[0-4])"
_SPACE = r"(?:[ \t]|\xc2\xa0|\xe2\x80\xaf)"  # Java and browsers put a narrow space before PM
_DIRECTIVES = {
    "Y": f"(?P<year>{_YEAR})",
    "y": "(?P<short_year>[0-9]{2})",
    "m": f"(?P<month>{_SHORT_MONTH})",
    "b": f"(?P<month_name>(?i:{'|'.join(f'{name[:3]}(?:{name[3:]})?' for name in _MONTH_NAMES)}|sept))",
    "d": f"(?P<day>{_SHORT_DAY})",
    "a": "(?i:mon|tue|wed|thu|fri|sat|sun)[A-Za-z]*",
    "H": f"(?P<hour>{_HOUR})",
    "I": "(?P<hour>1[0-2]|0?[1-9])",
    "p": r"(?P<half>[AaPp]\.?[Mm])",
    "M": f"(?P<minute>{_MINUTE})",
    "S": f"(?P<second>{_SECOND})",
    "f": "(?P<digits>[0-9]{1,9})[0-9]*",
    "z": f"(?P<zone>Z|{_OFFSET}(?::?{_MINUTE})?)",
    "Z": "(?P<zone>[A-Z]{2,5})",
    "s": "(?P<epoch>[0-9]{9,10})",
    "%": "%",
}
_SYNONYMS = {"B": "%b", "h": "%b", "A": "%a", "e": "%d", "F": "%Y-%m-%d", "T": "%H:%M:%S"}

_FRACTION = r"(?P<fraction>[.,][0-9]{1,9}|:(?:[0-9]{6}|[0-9]{1,3})\b)?[0-9]*"
# The start of a host's name, such as pm-01 or PM-server, is passed over, so that it is not taken for the afternoon.
_HALF = rf"(?: [ap]m[-.]\w|{_SPACE}*[AaPp][Mm]-[A-Za-z]|(?P<half>{_SPACE}*[AaPp]\.?[Mm]\b\.?))?"
_CLOCK = f"(?P<clock>{_HOUR}:{_MINUTE}(?::{_SECOND})?){_FRACTION}{_HALF}"
_FULL_CLOCK = f"(?P<clock>{_HOUR}:{_MINUTE}:{_SECOND}){_FRACTION}{_HALF}"
_ABBREVIATION = f"(?:{'|'.join(MEANINGS)})"
_AREAS = (
    "Africa|America|Antarctica|Arctic|Asia|Atlantic|Australia|Brazil|Canada|Chile|Etc|Europe|Indian|Mexico|Pacific|US"
)
# Some of these may as well start the message, which `Suffixes` settles. A closing bracket shows that they do not.
_ZONE = (
    rf"(?P<zone>(?:[Zz]\b| ?(?:UTC|GMT)?{_OFFSET}:?(?:00|30|45)\b| ?(?:UTC|GMT)[+-](?:1[0-4]|0?[0-9])(?::[34][05])?\b"
    rf"| ?{_OFFSET}\b| ?{_ABBREVIATION}\b| (?:{_AREAS})/[\w/+-]+| [A-Z][A-Za-z-]+\])?\]?)"
)
_INNER_ZONE = f"(?P<inner_zone> [A-Z]{{3,5}}| {_OFFSET}[0-9]*)?"  # between the clock and the year
_FIELDS = r"(?:(?:\S*(?:[^\s:]|::)|unix:) +)*"  # a colon ends a label, unless it is a part of an address
_CLIENT = rf"(?:[\w.:-]*[0-9],? {_FIELDS}|{_FIELDS}- {_FIELDS})\["  # with an address, or a dash for the user
_THEN = rf"(?:,?{_SPACE}+(?:- |at )?|[Tt_:])"  # between a date and its time


@dataclass(frozen=True, slots=True)
class Style:
    """One way to write a timestamp."""

    parts: str
    lead: str = ""  # what stands before the timestamp, in a kind of log where that is always the same

    @property
    def plain(self) -> str:
        """The pattern without groups, which RE2 runs many times faster."""
        return re.sub(r"\(\?P<\w+>", "(?:", self.parts)


def _filled(pattern: str) -> str:
    return re.sub("%(.)", lambda found: _DIRECTIVES[found[1]], pattern)


# No two of these match at the same place. Saved states refer to them by index, so a new one goes last.
USUAL_STYLES = (
    # 2031-03-04T10:00:01.5Z, 2031/03/04 1:30 PM
    Style(f"(?P<date>{_YEAR}[-/.]{_SHORT_MONTH}[-/.]{_SHORT_DAY}){_THEN}{_CLOCK}{_ZONE}"),
    # Mar  4 10:00:01
    Style(_filled(rf"%b[ \t]+%d[ \t]+{_FULL_CLOCK}(?:(?P<zone> {_ABBREVIATION}| {_OFFSET}(?::?[034][05])?)[]: ])?")),
    # Tue Mar 04 10:00:01.123456 2031, Tue Mar  4 10:00:01 CET 2031, Tue Mar 4 10:00:01 2031 -0500
    Style(_filled(rf"%a[ \t]+%b[ \t]+%d[ \t]+{_FULL_CLOCK}{_INNER_ZONE}[ \t]+%Y{_ZONE}")),
    # 20310304T100001Z
    Style(_filled(f"%Y(?P<month>{_MONTH})(?P<day>{_DAY})T(?P<hour>[01][0-9]|2[0-3])%M%S{_FRACTION}{_ZONE}")),
    # 04-Mar-2031 10:00:01.500, and after the client and user of an access log, [04/Mar/2031:10:00:01 +0100]
    Style(_filled(f"%d[-/ ]%b[-/ ]%Y{_THEN}{_CLOCK}{_ZONE}"), lead=_CLIENT),
    # Mar 4, 2031 1:30:01 PM
    Style(_filled(rf"%b\.? +%d,? %Y{_THEN}{_CLOCK}{_ZONE}")),
    # 2031 Mar  4 10:00:01
    Style(_filled(f"%Y[- ]%b[- ] ?%d{_THEN}{_CLOCK}{_ZONE}")),
    # 04.03.2031 10:00:01
    Style(_filled(rf"%d\.%m\.%Y{_THEN}{_CLOCK}{_ZONE}")),
    # I0304 10:00:01.123456, I20310304 10:00:01.123456
    Style(f"[IWEF](?P<year>{_YEAR})?(?P<month>{_MONTH})(?P<day>{_DAY}) {_FULL_CLOCK}"),
)


def style_of(format: str) -> Style:
    """The style that `--time-format` gives."""
    try:
        pattern = _translated(format)
    except (KeyError, UnicodeError):
        pattern = ""
    names = re.findall(r"\(\?P<(\w+)>", pattern)
    dated = "epoch" in names or ("day" in names and ("month" in names or "month_name" in names))
    if not dated or len(set(names)) < len(names) or len(format) > LONGEST_STAMP // 2:
        known = " ".join(f"%{letter}" for letter in sorted([*_DIRECTIVES, *_SYNONYMS], key=str.lower))
        raise UsageError(
            say("{--time-format}: {} is not the format of a timestamp.", shown(format)),
            f"Give each part once, with at least a month and a day, as in '%d/%m/%Y %H:%M:%S'. It may use {known}.",
        )
    if "half" in names or "hour" not in names:
        return Style(pattern)
    if _DIRECTIVES["I"] in pattern:
        raise UsageError(
            say("{--time-format}: {} cannot tell the morning from the afternoon.", shown(format)),
            "Add %p where the log has AM or PM, or use %H for a 24-hour clock.",
        )
    # A PM that the format does not mention still counts.
    return Style(f"{pattern}[0-9:.,]*{_HALF}")


def _translated(format: str) -> str:
    def piece(found: re.Match[str]) -> str:
        if found[1] is None:
            return f"{_SPACE}+" if found[0].isspace() else "".join(f"\\x{byte:02x}" for byte in found[0].encode())
        if found[1] in _SYNONYMS:
            return _translated(_SYNONYMS[found[1]])
        return " ?" * (found[1] == "d") + _DIRECTIVES[found[1]]

    return re.sub(r"(?s)%(.?)|\s+|.", piece, format)
