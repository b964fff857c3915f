"""Reading the top of a CSV file: its separator, its field names, and whether a title stands above them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from streammerge.errors import shown
from streammerge.formats.decoding import ENCODING_REMEDY, Ahead, Flaw
from streammerge.options.common import InputOptions

MAX_FIELDS = 100_000
_DELIMITERS = "\t;|,"  # on a tie the earlier wins, as names hold commas more often than the others
_LOOKAHEAD = 20
_RECORD = re.compile(rb'((?:(?<![^,;|\t\r\n ])"(?:[^"]|"")*+"(?![^,;|\t\r\n ])|[^\r\n])*+)(\r\n|\n|\r|\Z)')
_BLANK = re.compile(r"[\s,;|]*")
_VALUE = re.compile(r"[-+]?[\d.,:/ T-]*\d")


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    names: tuple[str, ...]
    spaced: bool = False  # the spaces after a separator are not data
    trailing: int = 0  # empty cells that may end a row


@dataclass(frozen=True)
class Header:
    dialect: Dialect | None  # None if there is nothing but blank lines
    size: int  # in bytes, with what came before it
    lines: int
    skipped: int


@dataclass(frozen=True)
class _Line:
    text: str
    before: int  # physical lines
    start: int
    stop: int


def read_header(data: bytes, ahead: Ahead, options: InputOptions, tabs: bool, line: int) -> Header | Flaw | None:
    """None asks for more data. `line` is the number of the first line of `data`."""
    lines = _first_lines(data, ahead)
    if ahead is not Ahead.END and len(lines) < (_LOOKAHEAD if ahead is Ahead.MORE else 1):
        return None
    delimiter, hints = options.delimiter, 0
    if lines and (hint := re.fullmatch(r'(?i)"?sep=([ -/:-@\[-`{-~\t])"?[,;\s]*', lines[0].text)):
        delimiter, hints, lines = delimiter or hint[1], 1, lines[1:]
    if not lines:
        return Header(None, len(data), 0, _line_count(data) - hints) if ahead is Ahead.END else None
    first, rows = lines[0], [row.text for row in lines[1:]]
    chosen = delimiter or ("\t" if tabs and "\t" in first.text else _choose(first.text, rows, "\t" if tabs else ","))
    if options.names:
        return Header(Dialect(chosen, options.names), first.start, first.before, first.before - hints)

    def flaw(problem: str, remedy: str) -> Flaw:
        return Flaw(line + first.before, problem, remedy, data[first.start : first.stop], fatal=True)

    if re.search("[\udc80-\udcff]", first.text):
        return flaw("the header is not UTF-8.", ENCODING_REMEDY)
    if (real := _under_title(lines, chosen, delimiter)) is not None:
        return flaw(
            f"{shown(first.text)} looks like a title: it has fewer cells than line {line + real.before}.",
            f"If that line is the header, use --skip-rows {line - 1 + real.before}. "
            "If not, correct it or give the --delimiter.",
        )
    dialect = _dialect(first.text, chosen)
    if len(dialect.names) > MAX_FIELDS:
        return flaw(f"the header has more than {MAX_FIELDS:,} fields.", "Check the file's line ends and --delimiter.")
    if any(
        cell.startswith('"') and not re.fullmatch(r'(?s)"(?:[^"]|"")*" *', cell) for cell in _split(first.text, chosen)
    ):
        return flaw("a quote in the header is not closed where its name ends.", "Correct the header.")
    if repeated := [name for name, count in Counter(dialect.names).items() if count > 1]:
        return flaw(
            f"the header has the name {shown(repeated[0])} more than once.",
            f"Rename one, or give all the names yourself: --skip-rows {line + first.before} --names a,b,c.",
        )
    return Header(dialect, first.stop, _line_count(data[: first.stop]), first.before - hints)


def _line_count(data: bytes) -> int:
    return len(data.splitlines())


def _first_lines(data: bytes, ahead: Ahead) -> list[_Line]:
    """The first complete lines that are not blank."""
    lines: list[_Line] = []
    before = 0
    if ahead is not Ahead.END:
        data = data[: max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1]
    for match in _RECORD.finditer(data):
        text = match[1].decode(errors="surrogateescape")
        if not _BLANK.fullmatch(text):
            lines.append(_Line(text, before, *match.span()))
        before += _line_count(match[0])
        if len(lines) == _LOOKAHEAD or (lines and match.end() > 1 << 20):
            return lines + lines[-1:] * (_LOOKAHEAD - len(lines)) if len(lines) > 1 else lines
    return lines


@cache
def _cell_pattern(delimiter: str) -> re.Pattern[str]:
    mark = re.escape(delimiter)
    return re.compile(f'((?: *"(?:[^"]|"")*+")?[^{mark}]*){mark}')


def _split(text: str, delimiter: str) -> list[str]:
    return _cell_pattern(delimiter).findall(text + delimiter) if '"' in text else text.split(delimiter)


def _filled(cells: Sequence[str]) -> Sequence[str]:
    """Without the empty cells at the end."""
    count = len(cells)
    while count and cells[count - 1].strip() in ("", '""'):
        count -= 1
    return cells[:count]


def _choose(header: str, rows: Sequence[str], otherwise: str) -> str:
    def merit(delimiter: str) -> tuple[bool, int]:
        return _explains(header, rows, delimiter), len(_split(header, delimiter))

    candidates = [delimiter for delimiter in _DELIMITERS if len(_split(header, delimiter)) > 1]
    return max(candidates, key=merit, default=otherwise)


def _explains(header: str, rows: Sequence[str], delimiter: str) -> bool:
    """Whether at least half of the rows have the cells that the header names."""
    width = len(_filled(_split(header, delimiter)))
    fitting = sum(len(_filled(cells)) <= width <= len(cells) for cells in (_split(row, delimiter) for row in rows))
    return 2 * fitting >= len(rows)


def _under_title(lines: Sequence[_Line], chosen: str, given: str | None) -> _Line | None:
    """The line that is more likely the header than the first one is, if there is one."""
    texts = [line.text for line in lines]
    explained = _explains(texts[0], texts[1:], chosen)
    if explained and len(_filled(_split(texts[0], chosen))) > 1:
        return None
    for index in range(1, min(len(lines), _LOOKAHEAD // 2)):
        rows = texts[index + 1 :]
        delimiter = given or _choose(texts[index], rows, chosen)
        names = [cell.strip(' "') for cell in _filled(_split(texts[index], delimiter))]
        named = len(set(names)) == len(names) and all(names[1:]) and not any(map(_VALUE.fullmatch, names))
        wider = all(len(_filled(_split(text, delimiter))) < len(names) for text in texts[:index])
        if named and wider and _explains(texts[index], rows, delimiter) and (len(rows) > index - 1 or not explained):
            return lines[index]
    return None


def _dialect(header: str, delimiter: str) -> Dialect:
    cells = _split(header, delimiter)
    named = _filled(cells) or cells[:1]
    spaced = len(named) > 1 and all(cell.startswith(" ") for cell in named[1:])

    def name(cell: str) -> str:
        cell = cell.strip(" ") if spaced else cell
        return cell.rstrip(" ")[1:-1].replace('""', '"') if cell.startswith('"') else cell

    return Dialect(delimiter, tuple(map(name, named)), spaced, len(cells) - len(named))
