"""Chunks of bytes to batches, for every text format: the encoding, the choice of format, and the size limit."""

import codecs
import re
from collections.abc import Iterator
from typing import Any

from streammerge.errors import DataError
from streammerge.formats.decoding import ENCODING_REMEDY, Ahead, Decoded, Decoder, Flaw, line_ends
from streammerge.formats.exploding import exploded
from streammerge.formats.footer import footer_start, line_count
from streammerge.formats.names import FORMATS
from streammerge.formats.options import InputOptions
from streammerge.formats.parsed import Parsed
from streammerge.formats.signatures import SIGNATURE_SIZE, USUAL_FORMAT, detect_format, refusal
from streammerge.messages import say
from streammerge.options.values import size_text
from streammerge.records.batch import Batch
from streammerge.records.origin import BadRecord, InputId, Place, Span
from streammerge.records.schema.layout import Field, Layout
from streammerge.structs import dataclass

_RESCAN_FREELY = 1 << 20
_SLACK = 1024  # what a decoder may need to see of the next record, to know that one has ended
_LINE_END = re.compile(rb"\r\n|\n|\r(?=.)", re.DOTALL)
_BLANK = re.compile(rb"[\s,;|]*")


@dataclass(frozen=True, slots=True)
class TextPosition:
    """A place between records, and all that is needed to go on from it."""

    offset: int  # in bytes of UTF-8
    line: int
    decoder: str | None
    state: dict[str, Any]


class TextReader:
    """Has no I/O of its own: `push` gives it what was read."""

    def __init__(
        self,
        input: InputId,
        options: InputOptions,
        format: str | None,
        max_record_size: int,
        *,
        prompt: bool = True,
        modified: float | None = None,
    ) -> None:
        self.input = input
        self.format = format
        self.modified = modified  # when the file was last written, for logs that give no year
        self.prompt = prompt  # records are wanted as they come, even one that more lines may yet continue
        self._options = options
        self._limit = max_record_size
        plain = options.encoding in ("utf-8", "utf-8-sig")
        self._transcoder = None if plain else codecs.getincrementaldecoder(options.encoding)()
        self._pending: list[bytes] = []
        self._size = 0
        self._stuck_at = 0  # the size at which the pending bytes last held no whole record
        self._first_bytes = b""
        self._offset = 0
        self._repeated = 0  # the bytes of UTF-8 still to come that were records before `resume`
        self._line = 1
        self._decoder: Decoder | None = None
        self._decoder_name: str | None = None

    @property
    def patience(self) -> float | None:
        """After this long without data, push nothing with `Ahead.QUIET`."""
        if not self.prompt and self._decoder and self._decoder.layout:
            return None
        if self._size > self._stuck_at > _RESCAN_FREELY:
            return (self._decoder and self._decoder.patience) or 0.05
        return (self._decoder.patience if self._decoder else 0.02) if self._size else None

    @property
    def looking_ahead(self) -> bool:
        """`Ahead.QUIET` would have it judge by less than its usual sample."""
        return self._decoder is not None and self._decoder.looking_ahead

    @property
    def pending(self) -> int:
        """The bytes that have been pushed and are not yet records."""
        return self._size

    @property
    def position(self) -> TextPosition:
        """After the last whole record."""
        if self._decoder is None:
            return TextPosition(self._offset, self._line, None, {})
        return TextPosition(self._offset, self._decoder.line, self._decoder_name, self._decoder.state())

    def resume(self, position: TextPosition) -> int:
        """Gives the byte of the file to push from. That is its first, unless the file is in UTF-8."""
        self._offset, self._line = position.offset, position.line
        self._first_bytes = b"\n" * bool(position.offset)  # what comes is not the start of a file
        if position.decoder:
            self._start(position.decoder).resume(position.state)
        self._repeated = position.offset if self._transcoder else 0
        return position.offset - self._repeated

    def give_back(self, most: int) -> int:
        """Forget the bytes that are not yet records, if they are at `most` so many, and give how many to push again."""
        if (size := self._size) > most or self._transcoder or self._decoder is None:
            return 0
        self.drop_pending()
        return size

    def drop_pending(self) -> None:
        """The next bytes pushed start a later line, and those in between are of no interest."""
        self._pending, self._size, self._stuck_at = [], 0, 0

    def push(self, chunk: bytes, ahead: Ahead = Ahead.MORE) -> Iterator[Parsed]:
        if self._decoder is None and not self.input.sender:
            self._refuse_binary(chunk, ahead)
        chunk = self._transcoded(chunk, ahead)
        chunk, self._repeated = chunk[self._repeated :], max(self._repeated - len(chunk), 0)
        self._pending.append(chunk)
        self._size += len(chunk)
        # One long record must not be scanned again for each chunk of it.
        if (
            ahead is Ahead.MORE
            and self._stuck_at > _RESCAN_FREELY
            and self._size < min(2 * self._stuck_at, self._limit)
        ):
            return
        data = b"".join(self._pending)
        if self._decoder is None:
            data = self._begin(data, ahead)
        footer = b""
        if self._options.skip_footer and self._decoder:
            start = footer_start(data, self._options.skip_footer)
            data, footer = data[:start], data[start:]
        # An array that is cut short between two records leaves no data to complain about.
        while self._decoder and (data or (ahead is Ahead.END and self._decoder.bracketed)):
            decoded = self._decoder.decode(data, ahead)
            data = data[decoded.used :]
            self._offset += decoded.used
            yield self._parsed(decoded)
            if decoded.year_wanted:
                continue
            if not decoded.used or (
                decoded.rows is not None and ahead is not Ahead.END and not self._decoder.bracketed
            ):
                break
        if footer and ahead is Ahead.END:
            if self._decoder and not self._decoder.layout and FORMATS[self.format or "csv"].header:
                problem = say("{--skip-footer} leaves out the header too.")
                raise self._error(Flaw(self.position.line, problem, "Give a smaller number."))
            self._offset, skipped, footer = self._offset + len(footer), line_count(footer), b""
            yield Parsed(skipped=skipped)
        self._pending = [data, footer]
        self._size = self._stuck_at = len(data) + len(footer)
        if len(data) <= self._limit + _SLACK:
            return
        if ahead is Ahead.MORE and self._decoder and (self.looking_ahead or not self._decoder.layout):
            self._stuck_at = 0
            yield from self.push(b"", Ahead.QUIET)  # it may be whole lines, held back only to look further ahead
        elif _BLANK.fullmatch(data):
            problem = f"more than {size_text(self._limit)} of blank lines or spaces hold no record."
            raise self._error(Flaw(self.position.line, problem, say("Remove them, or raise {--max-record-size}.")))
        else:
            gap = len(data) - len(data.lstrip(b" \t\r\n,")) if self._decoder and self._decoder.bracketed else 0
            raise self._error(self._too_long(self.position.line + line_ends(data, 0, gap)))

    def _transcoded(self, chunk: bytes, ahead: Ahead) -> bytes:
        if self._transcoder is None:
            return chunk
        try:
            return self._transcoder.decode(chunk, ahead is Ahead.END).encode()
        except UnicodeError as error:
            good = chunk[: getattr(error, "start", 0)].decode(self._options.encoding, "ignore")
            line = self.position.line + b"".join(self._pending).count(b"\n") + good.count("\n")
            raise self._error(Flaw(line, f"the text is not {self._options.encoding}.", ENCODING_REMEDY)) from error

    def _begin(self, data: bytes, ahead: Ahead) -> bytes:
        """Pass the byte-order mark and the skipped lines, and choose the decoder once the data shows which."""
        size = len(data)
        if self._offset == 0:
            if ahead is not Ahead.END and codecs.BOM_UTF8.startswith(data):
                return data
            data = data.removeprefix(codecs.BOM_UTF8)
        start = 0
        while self._line <= self._options.skip_rows and (end := _LINE_END.search(data, start)):
            start, self._line = end.end(), self._line + 1
        skipping = self._line <= self._options.skip_rows
        data = b"" if skipping and ahead is Ahead.END else data[start:]
        self._offset += size - len(data)
        if not skipping and (text := data.lstrip()):
            limit = 0 if ahead is Ahead.END else self._limit
            named = ("json", "json") if self._options.envelope else None
            if found := named or detect_format(text, self.format, self._options, limit=limit):
                self.format, decoder = found
                self._start(decoder)
        return data

    def _refuse_binary(self, chunk: bytes, ahead: Ahead) -> None:
        self._first_bytes += chunk[: SIGNATURE_SIZE - len(self._first_bytes)]
        if ahead is Ahead.MORE and len(self._first_bytes) < 4 and not {*b"\r\n"} & {*chunk}:
            return
        format = FORMATS[self.format or USUAL_FORMAT]
        header = format.header and format.takes_names and not self._options.names
        if found := refusal(self._first_bytes, utf8=self._transcoder is None, header=header):
            raise DataError(*found, input=self.input.name)

    def _start(self, name: str) -> Decoder:
        self._decoder_name, self.format = name, self.format or name
        decoder: Decoder = FORMATS[name].load("decoder")(self._options, self._line, self.modified)
        self._decoder = decoder
        return decoder

    def _parsed(self, decoded: Decoded) -> Parsed:
        assert self._decoder
        batch = Batch(decoded.rows, Span(self.input, decoded.lines)) if decoded.rows else None
        flaws = decoded.flaws
        if decoded.longest[0] > self._limit:
            flaws = sorted([*flaws, self._too_long(decoded.longest[1])])
        bad = list(map(self._bad, flaws))
        layout, unquoted = self._decoder.layout, self._decoder.unquoted
        return exploded(
            Parsed(batch, bad, decoded.skipped, layout, self.format, decoded.year_wanted, unquoted), self._options
        )

    def _bad(self, flaw: Flaw) -> BadRecord:
        text = flaw.text.decode(errors="backslashreplace")
        place = Place(self.input, flaw.line)
        return BadRecord(place, flaw.problem, flaw.remedy, text, flaw.fatal, flaw.kind)

    def _too_long(self, line: int) -> Flaw:
        return Flaw(
            line,
            f"the record is longer than {size_text(self._limit)}.",
            say("Look for a quote or bracket that never closes, or raise {--max-record-size}."),
            fatal=True,
            kind="too_long",
        )

    def _error(self, flaw: Flaw) -> DataError:
        return Place(self.input, flaw.line).error(flaw.problem, flaw.remedy, flaw.kind)


def named_layout(options: InputOptions, format: str | None) -> Layout | None:
    """The layout that `--names` declares in advance."""
    known = FORMATS[format or USUAL_FORMAT]
    if not (options.names and known.takes_names):
        return None
    return Layout(tuple(Field(name, json=not known.header) for name in options.names), open=not known.header)
