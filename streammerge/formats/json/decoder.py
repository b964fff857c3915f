"""JSON Lines, and JSON that is an array or a run of objects, to `JsonRows`."""

import re
from dataclasses import asdict
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from streammerge.errors import shown
from streammerge.formats import decoding
from streammerge.formats.decoding import Ahead, Decoded, Decoder, Flaw
from streammerge.formats.json.envelope import Envelope
from streammerge.kernel import json
from streammerge.kernel.texts import Texts
from streammerge.messages import say
from streammerge.records.rows.json_rows import JsonRows
from streammerge.records.rows.rows import Indices
from streammerge.records.schema.layout import MAX_FIELDS, Layout

_SPACE = b" \t\r\n"
_BREAKS_TO_TABS = bytes.maketrans(b"\r\n", b"\t\t")
_ONE_OBJECT = "Each record must be one JSON object."


class JsonLinesDecoder(Decoder):
    def decode(self, data: bytes, ahead: Ahead) -> Decoded:
        if not (block := decoding.whole_lines(data, ahead)):
            return Decoded()
        scan = json.scan(block, MAX_FIELDS)
        decoded = _objects(scan, range(self.line, self.line + len(scan.records)))
        self.line += len(scan.records)
        if decoded.rows or decoded.flaws:
            self.layout = Layout(open=True)
        decoded.used = len(block)
        return decoded


class JsonDecoder(Decoder):
    """Finds the top-level values by counting brackets outside strings, so an array of any size streams."""

    bracketed = True
    _stage = "start"  # then "objects", or "first", "next" and "closed" for an array

    def __post_init__(self) -> None:
        self._envelope = Envelope(self.options.envelope.split(".")) if self.options.envelope else None

    def decode(self, data: bytes, ahead: Ahead) -> Decoded:
        if self._envelope and self._stage in ("start", "closed"):
            return self._around_records(self._envelope, data, ahead)
        if self._stage == "start":
            opening = len(data) - len(data.lstrip(_SPACE))
            if opening == len(data):
                return Decoded(len(data) * (ahead is Ahead.END))
            self.layout = Layout(open=True)
            self._stage = "first" if data[opening] == ord("[") else "objects"
            return Decoded(self._advance(data, opening + 1)) if self._stage == "first" else self.decode(data, ahead)
        values, lines = json.documents(data, int(self._stage == "next"), int(self._stage != "objects"))
        if self._stage == "closed" or not len(values):
            return self._between_values(data, ahead)
        lines += self.line
        decoded = _objects(json.scan(b"\n".join([*map(_on_one_line, values.to_list()), b""]), MAX_FIELDS), lines)
        decoded.longest = decoding.longest(values.sizes, lines)
        decoded.used = self._advance(data, int(values.starts()[-1] + values.sizes[-1]))
        self._stage = "next" if self._stage == "first" else self._stage
        return decoded

    def state(self) -> dict[str, Any]:
        return {"stage": self._stage} | ({"envelope": asdict(self._envelope)} if self._envelope else {})

    def resume(self, state: dict[str, Any]) -> None:
        self._stage, self._envelope = state["stage"], Envelope(**state["envelope"]) if "envelope" in state else None
        self.layout = None if self._stage == "start" else Layout(open=True)

    def _around_records(self, envelope: Envelope, data: bytes, ahead: Ahead) -> Decoded:
        try:
            used, is_at_array = envelope.advance(data)
            if ahead is Ahead.END and envelope.depth and not is_at_array:
                raise ValueError(
                    "the JSON ends before a bracket or quote is closed.", "Correct it, or export it again."
                )
        except ValueError as error:
            return Decoded(flaws=[Flaw(self.line, error.args[0], error.args[1], fatal=True)])
        if is_at_array:
            self._stage, self.layout = "first", Layout(open=True)
        return Decoded(self._advance(data, used))

    def _advance(self, data: bytes, used: int) -> int:
        self.line += decoding.line_ends(data, 0, used)
        return used

    def _between_values(self, data: bytes, ahead: Ahead) -> Decoded:
        """No value is at the front: the array's end, an unfinished value, or a fault."""
        in_array = self._stage in ("first", "next")
        if in_array and (end := re.match(rb"[ \t\r\n]*\]", data)):
            self._stage = "closed"
            return Decoded(self._advance(data, end.end()))
        lead = re.match(rb"[ \t\r\n]*(,?)[ \t\r\n]*" if self._stage == "next" else rb"[ \t\r\n]*()", data)
        assert lead
        found = data[lead.end() : lead.end() + 40].split(b"\n")[0]
        if not found and not in_array:
            return Decoded(self._advance(data, len(data) - data.endswith(b"\r")))  # it may be half of a CRLF
        if found and self._stage == "closed":
            problem = "there is more after the array's closing bracket."
        elif found and self._stage == "next" and not lead[1]:
            problem = "a comma or the array's closing bracket is missing."
        elif found.startswith(b"]") and lead[1]:
            problem = "there is a comma after the array's last record."
        elif found[:1] not in b"{[":
            problem = f"a record must be an object, and none starts with {shown(found[:1].decode(errors='replace'))}."
        elif ahead is Ahead.END:
            problem = "the JSON ends before a bracket or quote is closed."
        else:
            return Decoded()
        line = self.line + decoding.line_ends(data, 0, lead.end() if found else 0)
        return Decoded(flaws=[Flaw(line, problem, "Correct the JSON, or export it again.", found, fatal=True)])


def _on_one_line(value: bytes) -> bytes:
    try:
        return msgspec.json.format(value, indent=-1)
    except (msgspec.DecodeError, RecursionError):
        return value.translate(_BREAKS_TO_TABS)  # still malformed, even if the fault was a break in a string


def _objects(scan: json.Scan, lines: Indices) -> Decoded:
    longest = scan.longest, int(lines[scan.longest_line])
    names = _distinct_names(scan.pattern) if scan.pattern and scan.is_utf8 else None
    if scan.any_flags <= json.UNTIDY and scan.is_utf8:
        return Decoded(0, JsonRows(scan.tidy(), names), lines, longest=longest)
    flaws = {} if scan.is_utf8 else decoding.utf8_flaws(scan.records, lines)
    for index in np.flatnonzero(scan.flags > json.BLANK).tolist():
        text = scan.records[index] or b""
        flaws.setdefault(index, Flaw(int(lines[index]), *_problem(text, scan.flags[index]), text))
    keep = scan.flags != json.BLANK
    skipped = len(keep) - int(keep.sum())
    keep[list(flaws)] = False
    rows = JsonRows(scan.tidy(keep), names)
    return Decoded(0, rows, np.asarray(lines)[keep], [flaws[at] for at in sorted(flaws)], skipped, longest)


@lru_cache(16)
def _distinct_names(pattern: bytes) -> tuple[str, ...] | None:
    """None if one is repeated."""
    names = tuple(json.texts(json.members(Texts.of([pattern]))[1]).to_strings())
    return names if len(set(names)) == len(names) else None


def _problem(text: bytes, flags: int) -> tuple[str, str]:
    """The kernel has refused this line, and the parser is asked why."""
    if flags == json.TOO_DEEP:
        return f"the JSON is nested deeper than {json.MAX_DEPTH} levels.", "Flatten it."
    if flags == json.TOO_WIDE:
        return f"the record has more than {MAX_FIELDS:,} fields.", "Nest them under one field."
    spread = (
        say(" For an array, or objects that span lines, use {--from:json}.") if text[:1] == b"[" or text == b"{" else ""
    )
    reason = "it is not one object"
    try:
        msgspec.json.decode(text.rstrip(_SPACE), type=dict[str, msgspec.Raw])
    except msgspec.ValidationError:
        return "the record is not a JSON object.", _ONE_OBJECT + spread
    except (msgspec.DecodeError, UnicodeError) as error:
        reason = str(error).removeprefix("JSON is malformed: ").replace("Input data was truncated", "it ends too soon")
        if at := re.search(r" \(byte ([0-9]+)\)", reason):
            reason = f"{reason[: at.start()]} at {_spot(text, int(at[1]))}"
    return f"the JSON is malformed: {reason}.", _ONE_OBJECT + spread


def _spot(text: bytes, offset: int) -> str:
    """Only syntax is quoted, since a server shows this message and the record may be private."""
    place = f"character {len(text[:offset].decode(errors='replace')) + 1:,} of the record"
    foreign = re.compile(rb"NaN|Infinity|None|True|False|undefined|//|/\*|#|'").match(text, offset)
    return f"{foreign[0].decode()} ({place})" if foreign else place
