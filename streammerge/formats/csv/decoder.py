"""CSV in any common dialect to `CsvRows`."""

import re
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from streammerge.formats import decoding
from streammerge.formats.csv import quoting
from streammerge.formats.csv.header import Dialect, read_header
from streammerge.formats.decoding import Ahead, Decoded, Decoder, Flaw
from streammerge.kernel import csv
from streammerge.kernel.texts import joined
from streammerge.messages import say
from streammerge.records.rows.csv_rows import CsvRows
from streammerge.records.schema.layout import MAX_FIELDS, Field, Layout

_PATIENCE = 0.02
_LONGEST_FOOTER = 20  # lines, that a remedy takes for one
_NOT_QUOTED = say("If no cell of this file is quoted, use {--quote:none}.")
_TOO_WIDE = f"the row has more than {MAX_FIELDS:,} cells.", say("Check the file's line ends and {--delimiter}.")


class CsvDecoder(Decoder):
    _tabs = False

    def __post_init__(self) -> None:
        self.patience = _PATIENCE
        self._dialect: Dialect | None = None

    def decode(self, data: bytes, ahead: Ahead) -> Decoded:
        if self._dialect:
            return self._records(data, ahead, self._dialect)
        header = read_header(data, ahead, self.options, self._tabs, self.line)
        if header is None or isinstance(header, Flaw):
            return Decoded(flaws=[header] if header else [])
        longest = header.length, self.line + header.lines - 1
        self.line += header.lines
        decoded = Decoded()
        if header.dialect:
            self._adopt(header.dialect)
            decoded = self._records(data[header.size :], ahead, header.dialect)
        decoded.longest = max(decoded.longest, longest)
        decoded.used += header.size
        decoded.skipped += header.skipped
        return decoded

    def state(self) -> dict[str, Any]:
        return {"dialect": self._dialect and asdict(self._dialect)}

    def resume(self, state: dict[str, Any]) -> None:
        if dialect := state["dialect"]:
            names, quote = (
                self.options.names or tuple(dialect["names"]),
                self.options.quote or dialect.get("quote", '"'),
            )
            self._adopt(Dialect(**{**dialect, "names": names, "quote": quote}))

    def _adopt(self, dialect: Dialect) -> None:
        self._dialect, self.patience, self.unquoted = dialect, None, dialect.quote == "none"
        self.layout = Layout(tuple(map(Field, dialect.names)))

    def _records(self, data: bytes, ahead: Ahead, dialect: Dialect) -> Decoded:
        if dialect.quote is None and (start := quoting.line_with_first_quote(data)) is not None:
            quote = quoting.detect_quoting(data[start:], ahead, dialect.widths)
            self.looking_ahead, self.patience = not quote, _PATIENCE
            if quote:
                self._adopt(dialect := replace(dialect, quote=quote))
            else:
                data = data[:start]
        scan = csv.scan(data, dialect.syntax, final=ahead is Ahead.END, line=self.line)
        if not scan.used and scan.most_cells > MAX_FIELDS:  # there is no need to wait for its end
            return Decoded(flaws=[Flaw(self.line, *_TOO_WIDE, fatal=True)])
        evened = _evened(scan) if self.options.ragged and scan.any_flags & csv.RAGGED else scan
        footer = self.options.skip_footer + bool(data[scan.used :].strip())  # the lines after these
        decoded, used, self.line = _decoded(evened, dialect, footer), scan.used, scan.next_line
        if dialect.quote == "likely" and scan.any_flags & (csv.ODD_QUOTES | csv.HIDING):
            odd = int((scan.flags & (csv.ODD_QUOTES | csv.HIDING) > 0).argmax())
            self._settle_quoting(int(scan.lines[odd]), scan.records[odd] or b"", decoded, dialect)
        if ahead is Ahead.END and used < len(data):
            # The rest has no closing quote, so it can be read as if this line were not there.
            first = re.match(rb"([^\r\n]*)(\r\n|\r|\n|)", data[used:])
            assert first
            remedy = 'Close it, or write the cell as "a ""quoted"" word". ' + _NOT_QUOTED
            decoded.flaws.append(Flaw(self.line, "a quote opens and never closes.", remedy, first[1]))
            decoded.used += first.end()
            self.line += 1
        return decoded

    def _settle_quoting(self, line: int, record: bytes, decoded: Decoded, dialect: Dialect) -> None:
        """This record either proves that the text is quoted, or shows that the earlier ones may have been misread."""
        if quoting.fit(record.splitlines(), dialect.widths):
            problem = "the quotes so far were taken to enclose cells, but one here breaks the rules or joins lines."
            others = [flaw for flaw in decoded.flaws if flaw.line != line]
            decoded.flaws = sorted([*others, Flaw(line, problem, quoting.REMEDY, record, fatal=True)])
        else:
            self._adopt(replace(dialect, quote='"'))


class TsvDecoder(CsvDecoder):
    _tabs = True


def _evened(scan: csv.Scan) -> csv.Scan:
    """Each ragged record is given more than enough empty cells, and any number of those may then end a row."""
    ragged = np.flatnonzero(scan.flags & (csv.RAGGED | csv.AFTER_QUOTE) == csv.RAGGED)
    syntax = scan.syntax._replace(trailing=2 * MAX_FIELDS)
    lines = joined(scan.records.take(ragged), chr(syntax.delimiter) * syntax.width + "\n")
    padded = csv.scan(lines.buffer().data, syntax, final=True)
    fits, flags = padded.flags & csv.RAGGED == 0, scan.flags.copy()
    flags[ragged[fits]] ^= csv.RAGGED
    records = scan.records.patched(ragged[fits], padded.records.filter(fits))
    return scan._replace(records=records, flags=flags, syntax=syntax, any_flags=scan.any_flags | csv.UNTIDY)


def _decoded(scan: csv.Scan, dialect: Dialect, footer: int) -> Decoded:
    count, longest = len(scan.records), (scan.longest, scan.longest_line)
    if not count:
        return Decoded()
    if not scan.any_flags & (csv.BLANK | csv.RAGGED | csv.AFTER_QUOTE) and scan.valid >= scan.used:
        lines = range(scan.next_line - count, scan.next_line) if scan.lines[0] == scan.next_line - count else scan.lines
        return Decoded(scan.used, CsvRows(scan.tidy(), dialect.names), lines, longest=longest)
    blank = scan.flags & csv.BLANK > 0
    suspects = (scan.flags & (csv.RAGGED | csv.AFTER_QUOTE) > 0) | (blank & (scan.records.sizes >= MAX_FIELDS))
    from_the_end = footer + np.cumsum(~blank[::-1])[::-1]
    found = {index: _flaw(scan, index, dialect, from_the_end[index]) for index in np.flatnonzero(suspects).tolist()}
    flaws = {index: flaw for index, flaw in found.items() if flaw.fatal or not blank[index]}
    if scan.valid < scan.used:
        flaws |= decoding.utf8_flaws(scan.records, scan.lines)
    keep = ~blank
    keep[list(flaws)] = False
    rows = CsvRows(scan.tidy(keep), dialect.names)
    return Decoded(scan.used, rows, scan.lines[keep], sorted(flaws.values()), int(blank.sum()), longest)


def _flaw(scan: csv.Scan, index: int, dialect: Dialect, from_the_end: int) -> Flaw:
    """`from_the_end` counts the lines that are not blank, as far as they are known."""
    line, record, width = int(scan.lines[index]), scan.records[index] or b"", len(dialect.names)
    if (count := csv.scan(record, scan.syntax, final=True).most_cells) > MAX_FIELDS:
        return Flaw(line, *_TOO_WIDE, fatal=True)
    problem = f"the row has {count} cell{'s' * (count != 1)} for {width} field{'s' * (width != 1)}."
    if scan.flags[index] & csv.AFTER_QUOTE:
        problem = "a quoted cell goes on after its closing quote."
        remedy = 'Close the quote, or double a quote inside it (""). ' + _NOT_QUOTED
    elif dialect.quote == "none":
        remedy = say('Correct the row, or if cells are quoted, use {--quote:"}.')
    elif count < width:
        remedy = say(
            "Add the missing cells, quote a value that holds a line break, or fill short rows with {--ragged}."
        )
    elif record.rstrip().endswith(dialect.delimiter.encode()):
        remedy = say("Quote a value that holds the separator, or drop extra cells that are empty with {--ragged}.")
    else:
        remedy = say("Quote a value that holds the separator, or check {--delimiter} and {--skip-rows}.")
    if count < width and from_the_end <= _LONGEST_FOOTER:
        remedy = say("If it begins the footer of an input that ends, use {--skip-footer:{}}. {}", from_the_end, remedy)
    return Flaw(line, problem, remedy, record)
