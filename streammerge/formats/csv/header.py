"""Reading the top of a CSV file: its separator, its field names, and whether a title stands above them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import cast

from streammerge.errors import shown
from streammerge.formats.csv.headless import looks_like_data, names_for, value_in_first_line
from streammerge.formats.csv.quoting import Quoting, detect_quoting, first_line
from streammerge.formats.csv.titles import are_names, header_under_title
from streammerge.formats.decoding import ENCODING_REMEDY, Ahead, Flaw, line_ends
from streammerge.formats.footer import line_count
from streammerge.formats.options import InputOptions
from streammerge.kernel import csv
from streammerge.messages import say
from streammerge.records.schema.layout import MAX_FIELDS
from streammerge.structs import dataclass

DELIMITERS = "\t;|,"  # on a tie the earlier wins, as names hold commas more often than the others
_LOOKAHEAD = 20  # the most lines that are read to find the header
_LOOKAHEAD_BYTES = 1 << 20  # the most bytes that those lines may take
_USUAL_BYTES = 16 << 10  # and what they are first looked for in
_MOST_NAMES_SHOWN = 30
_HINT = re.compile(rb'(?i)"?sep=([ -/:-@\[-`{-~\t])"?[,; \t]*+(?:\r\n|\n|\r|\Z)')
_MASK = "\0"  # stands in for a quote that is only a character. A header with a zero byte is refused earlier.


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    names: tuple[str, ...]
    spaced: bool = False  # the spaces after a separator are not data
    trailing: int = 0  # empty cells that may end a row
    quote: Quoting | None = '"'  # None until tab-separated text has shown a quote

    @property
    def widths(self) -> range:
        return range(len(self.names), len(self.names) + self.trailing + 1)

    @property
    def syntax(self) -> csv.Syntax:
        return csv.Syntax(ord(self.delimiter), self.quote != "none", self.spaced, len(self.names), self.trailing)


@dataclass(frozen=True)
class Header:
    dialect: Dialect | None  # None if there is nothing but blank lines
    size: int  # in bytes, with the lines above it
    lines: int
    skipped: int
    length: int = 0  # of the header itself


@dataclass(frozen=True)
class _Line:
    text: str
    before: int  # physical lines
    stop: int


def read_header(data: bytes, ahead: Ahead, options: InputOptions, tabs: bool, line: int) -> Header | Flaw | None:
    """None asks for more data. `line` is the number of the first line of `data`."""
    quote = cast(Quoting | None, options.quote)
    if not (quote or options.names) and options.delimiter in ("\t", None):
        start = _past_blanks(data, 0, options.delimiter)
        first = first_line(data, start)
        width = first.count(b"\t") + 1
        is_first_quote = b'"' in first and (options.delimiter or tabs or not re.search(b"[,;|]", first)) and width > 1
        if is_first_quote and not (quote := detect_quoting(data[start:], ahead, range(width, width + 1))):
            return None
    if quote == "none":
        data = data.replace(b'"', _MASK.encode())
    header = _read_header(data, ahead, options, tabs, line)
    if not isinstance(header, Header) or not (dialect := header.dialect):
        return header
    if quote == "none":
        dialect = replace(dialect, names=tuple(name.replace(_MASK, '"') for name in dialect.names))
    elif dialect.delimiter != "\t":
        quote = '"'
    return replace(header, dialect=replace(dialect, quote=quote))


def _read_header(data: bytes, ahead: Ahead, options: InputOptions, tabs: bool, line: int) -> Header | Flaw | None:
    delimiter, hints, start = options.delimiter, 0, _past_blanks(data, 0, options.delimiter)
    if hint := _HINT.match(data, start):
        delimiter, hints = delimiter or hint[1].decode(), 1
        start = _past_blanks(data, hint.end(), delimiter)
    before = line_ends(data, 0, start)

    def flaw(problem: str, remedy: str, stop: int = start) -> Flaw:
        return Flaw(line + before, problem, remedy, data[start:stop], fatal=True)

    if any(_too_wide(data, start, mark) for mark in delimiter or DELIMITERS):
        return flaw(
            f"the first line has more than {MAX_FIELDS:,} fields.", say("Check the file's line ends and {--delimiter}.")
        )
    lines, enough = _first_lines(data, start, before, ahead, delimiter)
    if not lines:
        count = line_count(data)
        return Header(None, len(data), count, count - hints) if ahead is Ahead.END else None
    if ahead is Ahead.MORE and not enough:
        return None
    first, rows = lines[0], [row.text for row in lines[1:]]
    if options.names:
        chosen = delimiter or _choose_for(options.names, [first.text, *rows], tabs)
        if (own := _dialect(first.text, chosen)).names == options.names:  # the file has that header after all
            return Header(own, first.stop, line_ends(data, 0, first.stop), before - hints)
        return Header(Dialect(chosen, options.names), start, before, before - hints)
    chosen = delimiter or ("\t" if tabs and "\t" in first.text else _choose(first.text, rows, "\t" if tabs else ","))
    if re.search("[\udc80-\udcff]", first.text):
        return flaw("the header is not UTF-8.", ENCODING_REMEDY, first.stop)
    dialect = _dialect(first.text, chosen)
    table = [[cell.strip(' "' + _MASK) for cell in _split(each.text, chosen)] for each in lines]
    if not rows and ahead is not Ahead.END and any(map(looks_like_data, table[0])):
        return None
    if value := value_in_first_line(table):
        spelt = ",".join(dialect.names)
        remedy = say("Give the fields their names, as in {--names:{}}.", names_for(table))
        if len(set(dialect.names)) == len(dialect.names) <= _MOST_NAMES_SHOWN and spelt.count(",") < len(dialect.names):
            remedy += say(" If it is the header after all, repeat it with {--names:{}}.", spelt)
        return flaw(
            f"the file seems to have no header, since its first line has the value {shown(value)}.", remedy, first.stop
        )
    narrower = _under_title(lines, chosen, delimiter or ("\t" if tabs and chosen == "\t" else None))
    if real := narrower or _under_wide_title(lines, chosen):
        why = "it fills fewer cells than" if narrower else "the names of the fields seem to be on"
        correcting = "correct it" if options.delimiter else say("correct it or give the {--delimiter}")
        naming = "give the names yourself: " + _naming(dialect.names, line + before)
        return flaw(
            f"{shown(first.text.replace(_MASK, chr(34)))} looks like a title: {why} line {line + real.before}.",
            say(
                "If the header is there, use {--skip-rows:{}}. If not, {}.",
                line - 1 + real.before,
                correcting if narrower else naming,
            ),
            first.stop,
        )
    alone = csv.scan(first.text.encode(), dialect.syntax, final=True)
    if not alone.used or alone.any_flags & csv.AFTER_QUOTE:
        remedy = say("Correct the header, or if a quote is only a character in this file, use {--quote:none}.")
        return flaw("a quote in the header is not closed where its name ends.", remedy, first.stop)
    if repeated := [name for name, count in Counter(dialect.names).items() if count > 1]:
        return flaw(
            f"the header has the name {shown(repeated[0])} more than once.",
            say("Rename one, or give all the names yourself: {}.", _naming(dialect.names, line + before)),
            first.stop,
        )
    length = len(first.text.encode())
    return Header(dialect, first.stop, line_ends(data, 0, first.stop), before - hints, length)


def _naming(names: Sequence[str], line: int) -> str:
    """The options that put these names, made distinct, in the place of the header on this line."""
    given: dict[str, None] = {}
    for number, name in enumerate(names[:_MOST_NAMES_SHOWN], 1):
        name = " ".join(re.sub(r"""[,'"\\\0]""", " ", name).split())[:40].strip() or f"field_{number}"
        given[f"{name}_{number}" if name in given else name] = None
    spelt = ",".join(given) if len(names) <= _MOST_NAMES_SHOWN else "NAMES"
    return say("{--skip-rows:{}} {--names:{}}", line, spelt)


def scan_undecided(data: bytes, delimiters: str, *, final: bool, spaced: bool = True) -> csv.Scan:
    """The records of text whose separator may be any of these."""
    with_commas = data.translate(bytes.maketrans(b"," + delimiters.encode(), b"x" + b"," * len(delimiters)))
    return csv.scan(with_commas, csv.Syntax(spaced=spaced), final=final)


def _too_wide(data: bytes, start: int, delimiter: str) -> bool:
    """Whether the record at `start` has too many cells, though it may be unfinished."""
    rest = memoryview(data)[start:]
    return (
        len(rest) >= MAX_FIELDS
        and csv.scan(rest, csv.Syntax(ord(delimiter)), final=False, limit=1).most_cells > MAX_FIELDS
    )


def _past_blanks(data: bytes, start: int, delimiter: str | None) -> int:
    marks = re.escape((DELIMITERS + (delimiter or "")).encode())
    blanks = re.compile(rb"(?:[ \r\n%s]*(?:[\r\n]|\Z))?" % marks).match(data, start)
    assert blanks
    return blanks.end()


def _first_lines(data: bytes, start: int, before: int, ahead: Ahead, given: str | None) -> tuple[list[_Line], bool]:
    """The first whole lines that are not blank, and whether more data would add none."""
    horizon = start + _LOOKAHEAD_BYTES
    for end in (start + _USUAL_BYTES, len(data)):
        final = ahead is Ahead.END and end >= len(data)
        scan = scan_undecided(data[start:end], DELIMITERS + (given or ""), final=final)
        starts, sizes, stops = start + scan.records.starts(), scan.records.sizes, scan.stops()
        lines = [
            _Line(_text(data[starts[n] : starts[n] + sizes[n]]), before + int(scan.lines[n]) - 1, start + stops[n])
            for n in (scan.flags & csv.BLANK == 0).nonzero()[0][:_LOOKAHEAD]
        ]
        if final and start + scan.used < len(data):  # a quote never closes
            lines.append(_Line(_text(data[start + scan.used :]), before + scan.next_line - 1, len(data)))
        if len(lines) >= _LOOKAHEAD or end >= len(data):
            break
    lines = lines[:1] + [line for line in lines[1:_LOOKAHEAD] if line.stop <= horizon]
    return lines, len(lines) == _LOOKAHEAD or len(data) > horizon


def _text(line: bytes) -> str:
    return line.decode(errors="surrogateescape")


def _split(text: str, delimiter: str) -> list[str]:
    if '"' not in text:
        return text.split(delimiter)
    cells = csv.split(text.encode(errors="surrogateescape"), csv.Syntax(ord(delimiter), spaced=True))
    return list(map(_text, cells.to_list()))


def _filled(cells: Sequence[str]) -> Sequence[str]:
    """The cells, less any empty ones at the end."""
    count = len(cells)
    while count and cells[count - 1].strip() in ("", '""'):
        count -= 1
    return cells[:count]


def _choose(header: str, rows: Sequence[str], otherwise: str) -> str:
    def merit(delimiter: str) -> tuple[bool, int]:
        return _explains(header, rows, delimiter), len(_split(header, delimiter))

    sizes = map(len, _split(header.translate(dict.fromkeys(map(ord, DELIMITERS), ",")), ",")[:-1])
    bare = {header[end - 1] for end in accumulate(size + 1 for size in sizes)}  # the marks that are in no quotes
    return max((delimiter for delimiter in DELIMITERS if delimiter in bare), key=merit, default=otherwise)


def _choose_for(names: Sequence[str], rows: Sequence[str], tabs: bool) -> str:
    """The separator that gives most rows a cell for each name."""

    def merit(delimiter: str) -> tuple[int, bool]:
        return sum(len(_split(row, delimiter)) == len(names) for row in rows), delimiter == usual

    usual = "\t" if tabs else ","
    best = max(DELIMITERS, key=merit)
    return usual if len(names) == 1 else best if merit(best)[0] else _choose(rows[0], rows[1:], usual)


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
        named = are_names(names)
        wider = all(len(_filled(_split(text, delimiter))) < len(names) for text in texts[:index])
        if named and wider and _explains(texts[index], rows, delimiter) and (len(rows) > index - 1 or not explained):
            return lines[index]
    return None


def _under_wide_title(lines: Sequence[_Line], delimiter: str) -> _Line | None:
    rows = [[cell.strip(' "') for cell in _split(line.text, delimiter)] for line in lines]
    width = len(_filled(rows[0]))
    if width < 2 or len(rows) < 3:
        return None
    after_blank = [False, *(line.before > above.before + 1 + above.text.count("\n") for above, line in pairwise(lines))]
    index = header_under_title([(row + [""] * width)[:width] for row in rows], after_blank)
    return lines[index] if index else None


def _dialect(header: str, delimiter: str) -> Dialect:
    cells = _split(header, delimiter)
    named = _filled(cells) or cells[:1]
    spaced = len(named) > 1 and all(cell.startswith(" ") for cell in named[1:])

    def name(cell: str) -> str:
        cell = cell.strip(" ") if spaced else cell
        return cell.rstrip(" ")[1:-1].replace('""', '"') if cell.startswith('"') else cell

    return Dialect(delimiter, tuple(map(name, named)), spaced, len(cells) - len(named))
