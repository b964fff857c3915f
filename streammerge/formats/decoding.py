"""What the decoders of text formats have in common."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Any, ClassVar

from streammerge.formats.options import InputOptions
from streammerge.formats.parsed import YearWanted
from streammerge.kernel.binding import Ints
from streammerge.kernel.texts import Texts
from streammerge.messages import say
from streammerge.records.faults import Fault
from streammerge.records.rows.rows import Indices, Rows
from streammerge.records.schema.layout import Layout

ENCODING_REMEDY = say("Name the file's encoding, as in {--encoding:cp1252} (Windows), latin-1 or utf-16.")


class Ahead(Enum):
    """What follows the bytes at hand."""

    MORE = "more"
    QUIET = "quiet"  # nothing for now, so decide with what there is
    END = "end"


@dataclass(frozen=True, slots=True, order=True)
class Flaw:
    """A record that cannot be parsed."""

    line: int
    problem: str
    remedy: str
    text: bytes = b""
    fatal: bool = False  # nothing after it can be trusted either
    kind: Fault = "malformed"


@dataclass(slots=True)
class Decoded:
    used: int = 0  # bytes; the rest is an unfinished record, to be offered again
    rows: Rows | None = None
    lines: Indices = ()  # where each record starts
    flaws: list[Flaw] = field(default_factory=list)
    skipped: int = 0
    longest: tuple[int, int] = (0, 0)  # the size and line of the longest record, good or bad
    year_wanted: YearWanted | None = None  # then nothing is used, and the same bytes are offered again


@dataclass
class Decoder:
    """Finds the records of a text format in bytes of UTF-8, which may be cut anywhere."""

    options: InputOptions
    line: int  # the number of the first line that has not been used
    modified: float | None  # when the file was last written

    layout: Layout | None = field(default=None, init=False)  # None until the data shows that there is one
    patience: float | None = field(default=None, init=False)  # the wait for more before `Ahead.QUIET` is given
    looking_ahead: bool = field(default=False, init=False)  # whole records are held back, to judge them by the next
    unquoted: bool = field(default=False, init=False)
    bracketed: ClassVar[bool] = False  # records end at a bracket, not at a line end, and so may the file

    def __post_init__(self) -> None:
        """Called once, before any other method. Set up your state here."""

    def decode(self, data: bytes, ahead: Ahead) -> Decoded:
        raise NotImplementedError

    def state(self) -> dict[str, Any]:
        """What you remember of earlier lines, such as a header, as new JSON values. A checkpoint saves it."""
        return {}

    def resume(self, state: dict[str, Any]) -> None:
        """Called after a restart with what `state` gave. Decoding goes on from that place in the file."""


def utf8_flaws(records: Texts, lines: Indices) -> dict[int, Flaw]:
    """The records that are not UTF-8, by index."""
    flaws = {}
    for index, record in enumerate(records.to_list()):
        try:
            record.decode()
        except UnicodeDecodeError as error:
            problem = f"the text is not UTF-8 (byte 0x{record[error.start]:02x})."
            flaws[index] = Flaw(int(lines[index]), problem, ENCODING_REMEDY, record)
    return flaws


def longest(sizes: Ints, lines: Indices) -> tuple[int, int]:
    return (int(sizes.max()), int(lines[int(sizes.argmax())])) if len(sizes) else (0, 0)


def after_last_line(data: bytes) -> int:
    """Lines may end in CR alone, but a last CR may be half of a CRLF."""
    stop = data.rfind(b"\n") + 1
    return max(stop, data.rfind(b"\r", stop, -1) + 1)


def line_ends(data: bytes, start: int, stop: int) -> int:
    return data.count(b"\n", start, stop) + data.count(b"\r", start, stop) - data.count(b"\r\n", start, stop)


def whole_lines(data: bytes, ahead: Ahead) -> memoryview:
    return memoryview(data)[: len(data) if ahead is Ahead.END else after_last_line(data)]
