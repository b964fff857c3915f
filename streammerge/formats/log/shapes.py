"""Which lines open an entry.

A line's lead is what stands before its first timestamp. Some leads are usual, and open an entry in any log: nothing
at all, levels and bracketed tags, and the client and user of an access log. A log whose first entry has another lead
has a shape of its own, and a lead like that one opens an entry too. Any other timestamp is only quoted.
"""

import re
from collections import Counter

import numpy as np

from streammerge.formats.log.styles import LONGEST_STAMP, USUAL_STYLES, style_of
from streammerge.kernel.binding import Ints, Mask
from streammerge.records.arrays import strings
from streammerge.records.arrays.arrow import pa, pc
from streammerge.records.arrays.strings import BINARY, Array
from streammerge.structs import dataclass

LONGEST_LEAD = 199  # characters
HEAD = 4 * LONGEST_LEAD + LONGEST_STAMP  # the bytes of a line that decide whether it opens an entry
_CONVINCING = 3  # lines

_CLOCK = "[0-9](?::[0-9]{2}|T[0-9]{6})"  # every usual style has one
_COLOUR = r"\x1b\[[0-9;]{0,16}m"
_LEVELS = (
    "TRACE|DEBUG|VERBOSE|INFO|INFORMATION|NOTICE|WARN|WARNING|ERR|ERROR|SEVERE|CRIT|CRITICAL|ALERT|EMERG|FATAL|PANIC"
    "|CONFIG|FINE|FINER|FINEST|SUCCESS|TRC|DBG|INF|WRN|FTL|DEBU|ERRO|FATA"
)
_LEVEL = f"(?:{_LEVELS}|{_LEVELS.lower()})"
_BRACKETED = r"\[(?:[^\]]|\[[^\]]*\])*\]"
_DEBRIS = r"(?:\x00|\xef\xbb\xbf)*"  # left by a crash, or by joining files that have a byte-order mark
_PROCESS = "[0-9]+:[CMSX]"  # its number and its role, in Redis
_TAG = rf"(?:<[0-9]{{1,3}}>(?:1 )?|{_PROCESS}|{_BRACKETED}|[(<]?{_LEVEL}[)>]?|[DIWEF],|Mon|Tue|Wed|Thu|Fri|Sat|Sun)"
_TAGS = rf"(?:{_TAG}[ \t:|,-]*)*\[?"
_RIGHT_ALIGNED = r"(?:(?: |   )(?:INFO|WARN)|  DEBUG|  ERROR)[ \t:|-]+"  # to five or seven places
_USUAL = f"{_DEBRIS}(?:{_RIGHT_ALIGNED})?{_TAGS}"

# Sentences put none of these before a date, so what comes before one of them is free to vary.
_MARKS = (
    rf" \| *{_TAGS}",
    rf"[ \t:|\[=]{_LEVEL}[\] \t:|-]*\[?",
    r"\][: \t]*\[?",
    r"[ \t]- *\[?",
)
_PREPOSITION = r"\b(?:at|on|in|of|to|by|for|from|since|until|till|before|after|than|is|was|be|and)"
_NAMED = rf"""(?:\b\w+=|"\w+": ?|{_PREPOSITION}:? +)["'(\[]?$"""
_PROSE = rf"{_PREPOSITION}\W*$"
_TRACE = r"^\s*(?:Caused by|Suppressed:)|(?:\wError|Exception): "
_BANNER = rf"{_PROSE}|^[\s#*=-]|^[A-Z][a-z]+[ :]"
_UNREAD_STAMP = r"(?:^|[ \[T])[0-9]{1,2}:[0-9]{2}(?::[0-9]{2})?(?:[ \].,]|$)"
_IDENTIFIER = r"(?:\[[^\]]*\]|\w*[0-9._-][\w.-]*) +"  # as a first field, such as a host or a thread
_FIELD = r'(?:\[[^\]]*\]|\([^)]*\)|"[^"]*"|\S)'


@dataclass
class Found:
    """The first timestamp of each line that has one near its start."""

    lines: Ints  # indices
    offsets: Ints  # within the line
    styles: Ints  # indices
    usual: Mask  # whether its lead is
    leads: Array  # of those whose lead is not, without colours


class Shape:
    """Finds the lines that open the entries of one log."""

    def __init__(self, time_format: str | None) -> None:
        self.styles = styles = (style_of(time_format),) if time_format else USUAL_STYLES
        self.lead: str | None = None  # of the log's first entry, as Latin-1; empty if it is usual; None until learnt
        self._any = "|".join(style.plain.removeprefix(" ?") for style in styles)
        self._likeliest = 0

    def openers(self, lines: Array) -> tuple[Ints, Ints, Ints]:
        """The index of each line that opens an entry, the offset of its timestamp, and the index of its style."""
        found = self._find(lines, indented=bool(self.lead and self.lead[0].isspace()))
        opens = found.usual.copy()
        if self.lead and len(found.leads):
            opens[~found.usual] = _are_like(found.leads, self.lead)
        return found.lines[opens], found.offsets[opens], found.styles[opens]

    def learn(self, lines: Array, *, complete: bool) -> None:
        """Look for the first entry in a log's first lines. Unless they are `complete`, more lines may yet show it.

        A lead that reads like a banner, as `Started at ` does, must be seen several times before any other entry.
        """
        found = self._find(lines, indented=True)
        count = int(found.usual.argmax()) if found.usual.any() else len(found.usual)
        doubted: dict[str, str] = {}  # the first lead of each shape
        seen = Counter[str]()
        for raw in found.leads[:count].view(BINARY).to_pylist():
            lead = raw.decode("latin-1")
            if re.search(_TRACE, lead) or (self.styles is USUAL_STYLES and re.search(_UNREAD_STAMP, lead)):
                continue
            if not re.search(_BANNER, lead) or re.fullmatch(rf"(?i) *{_LEVEL}\W*", lead):
                self.lead = lead
                return
            shape = _marked(lead) or _counted(lead)
            doubted.setdefault(shape, lead)
            seen[shape] += not lead[:1].isspace()
            if seen[shape] == _CONVINCING:
                self.lead = doubted[shape]
                return
        if found.usual.any():
            # An access log's lead may hide a service's name, which the other services' entries will have too.
            head = lines.view(BINARY)[found.lines[count]].as_py()[: found.offsets[count]].decode("latin-1")
            service = re.match(r"[\w.-]+ +\| ", head, re.ASCII)
            self.lead = service[0] if service and not re.fullmatch(_TAGS, service[0]) else ""
        elif complete and doubted and (2 * count >= len(lines) or not found.lines[0]):
            self.lead = doubted[max(doubted, key=seen.__getitem__)]

    def _find(self, lines: Array, *, indented: bool) -> Found:
        """Most logs start most lines in one style, so that is tried first, and only the other lines are searched."""
        styles, offsets = np.full(len(lines), -1), np.zeros(len(lines), np.int64)
        likeliest = self.styles[self._likeliest].plain
        bracket = "" if likeliest.startswith(r"\x5b") else r"\[?"  # a --time-format may have its own
        styles[_matches(lines, f"^{bracket}(?:{likeliest})")] = self._likeliest
        data, starts = strings.buffers(lines)
        firsts = data[starts[:-1]]
        offsets[firsts == ord("[")] = bool(bracket)
        others = np.flatnonzero((styles < 0) & (indented | (firsts != ord("\t"))))
        heads = strings.cut(lines.take(others), 0, HEAD)
        if len(others):
            clocked = f".*{_CLOCK}" if self.styles is USUAL_STYLES else ""
            worth_a_search = _matches(heads, ("^" if indented else r"^ {0,3}\S") + clocked)
            others, heads = others[worth_a_search], heads.filter(worth_a_search)
        usual, leads = np.ones(len(lines), bool), heads[:0]
        if len(others):
            offsets[others], styles[others], leads = self._search(heads)
            usual[others] = self._are_usual(leads, styles[others])
            leads = leads.filter(~usual[others] & (styles[others] >= 0))
        stamped = np.flatnonzero(styles >= 0)
        if len(stamped):
            self._likeliest = int(np.bincount(styles[stamped]).argmax())
        return Found(stamped, offsets[stamped], styles[stamped], usual[stamped], leads)

    def _search(self, heads: Array) -> tuple[Ints, Ints, Array]:
        """The offset, style and lead of each line's first timestamp. The style is -1 if there is none."""
        # A timestamp does not start within a number. The line feed lets that hold at the start of a line too.
        found = pc.find_substring_regex(strings.joined("\n", heads).view(BINARY), f"[^0-9](?:{self._any})").to_numpy()
        data, starts = strings.buffers(heads)
        offsets = np.maximum(found, 0)
        leads = strings.from_spans(data, starts[:-1], starts[:-1] + offsets)
        stamps = strings.from_spans(data, starts[:-1] + offsets, starts[1:])
        if strings.has_any(leads, b"\x1b"):
            leads = pc.replace_substring_regex(leads.view(BINARY), _COLOUR, "").view(strings.STRING)
        styles = np.full(len(heads), -1)
        unnamed = np.flatnonzero((found >= 0) & (pc.utf8_length(leads).to_numpy() <= LONGEST_LEAD))
        for index in sorted(range(len(self.styles)), key=lambda index: index != self._likeliest):
            if len(unnamed):
                fits = _matches(stamps.take(unnamed), f"^(?:{self.styles[index].plain})")
                styles[unnamed[fits]], unnamed = index, unnamed[~fits]
        return offsets, styles, leads

    def _are_usual(self, leads: Array, styles: Ints) -> Mask:
        usual = _matches(leads, f"^{_USUAL}$")
        for index, style in enumerate(self.styles):
            if style.lead and (styles == index).any():
                usual |= (styles == index) & _matches(leads, f"^{style.lead}$") & ~_matches(leads, _PROSE)
        return usual


def opens_a_log(line: bytes, time_format: str | None) -> bool:
    """Whether the first line of a text in no known format shows it to be a log, and not a table's title or header."""
    if not (time_format or re.search(_CLOCK.encode(), line[:HEAD])):
        return False
    shape = Shape(time_format)
    shape.learn(pa.array([line[:HEAD]], BINARY).view(strings.STRING), complete=False)
    if shape.lead is None:
        return line.startswith(b"Log file created at: ")  # by glog
    return bool(time_format) or not shape.lead or _marked(shape.lead) is not None


def _are_like(leads: Array, first: str) -> Mask:
    indent = r"\s*" * first[0].isspace()
    alike = _matches(leads, f"^{indent}{_counted(first)}$")
    if re.match(_IDENTIFIER, first):  # no sentence starts with one, so the fields after it need not be counted
        alike |= _matches(leads, rf"^{_IDENTIFIER}(?:.*[^\s:,])?{_spelt(_ending(first))}$")
    if not re.search(_PROSE, first):
        alike &= ~_matches(leads, _PROSE)
    if marked := _marked(first):
        alike |= _matches(leads, f"^{indent}{marked}$")
    return alike & ~_matches(leads, _TRACE)


def _marked(lead: str) -> str | None:
    """A pattern for the leads that end in the same mark or name, or start with a level as this one does."""
    for mark in _MARKS:
        if _matches(pa.array([lead.encode("latin-1")], BINARY), f"{mark}$")[0]:
            return rf"\S.*{mark}"
    if named := re.search(_NAMED, lead, re.ASCII):
        return rf"(?:\S.*\W|[^\w\s])?{_spelt(named[0])}"
    return rf"\[?{_LEVEL}\b.*" if re.match(rf"\[?{_LEVEL}\b", lead) else None


def _counted(lead: str) -> str:
    """A pattern for the leads that have as many fields, and end in the same punctuation."""
    body = lead.removesuffix(_ending(lead))
    count = len(re.sub(r'\[[^\]]*\]|\([^)]*\)|"[^"]*"', "x", body).encode("latin-1").split())
    fields = rf"(?:{_FIELD}+\s+){{{count - 1}}}{_FIELD}*(?:[^\s:,]|\[[^\]]*\]|\([^)]*\))" if count else ""
    return fields + _spelt(_ending(lead))


def _ending(lead: str) -> str:
    """The punctuation and spaces between the last field and the timestamp."""
    return re.split(r"[\w\])\x80-\xff]", lead, flags=re.ASCII)[-1]


def _spelt(text: str) -> str:
    """A pattern for this text, with any amount of padding where it has some."""
    return re.sub(r"(?s)[ \t]+|.", lambda found: r"[ \t]+" if found[0][0] in " \t" else f"\\x{ord(found[0]):02x}", text)


def _matches(texts: Array, pattern: str) -> Mask:
    return strings.to_mask(pc.match_substring_regex(texts.view(BINARY), pattern))
