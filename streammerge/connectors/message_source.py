"""An input that is a log of messages: a broker's stream or partition, or a journal."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Self

import msgspec

from streammerge.connectors.connector import InputSpec
from streammerge.connectors.journal.cutter import TOO_LONG
from streammerge.connectors.journal.journal import Journal
from streammerge.connectors.messages import InputContext, MessageLog, payload_options
from streammerge.connectors.source import Source
from streammerge.describing.input import Input, ReadContext
from streammerge.errors import DataError
from streammerge.formats.decoding import Ahead
from streammerge.formats.parsed import Parsed
from streammerge.formats.text_reader import TextPosition
from streammerge.plan.description import Pace
from streammerge.records.batch import Batch
from streammerge.records.origin import BadRecord, Place, Span
from streammerge.runtime.obstacles import Obstacles

_TOO_LONG = TOO_LONG, '"a message of '  # how the stand-ins of a journal and of a broker start
_STAND_IN = re.compile(r'"((?:cut short|too long [(]|a message of [0-9]|entry [0-9]+-[0-9]+ |neither JSON nor)[^:]*)')
_NEITHER = '"neither JSON nor JSON Lines: '


async def open_logs(spec: InputSpec, context: ReadContext) -> list[Input]:
    """The members of any input whose connector gives logs of messages."""
    options, resumed = payload_options(spec.options), bool(context.state.under("inputs", spec.name).unclaimed())
    told = InputContext(context.env, spec.name, spec.options, context.options.max_record_size, resumed)
    inputs: list[Input] = []
    with (shared := Obstacles()).collecting():  # the logs may have one connection
        logs = await context.run.cleanup.enter_async_context(spec.connector.load("source")(spec.settings, told))
    for log in logs:
        key = (spec.name,) if log.name == spec.name else (spec.name, log.name)
        source = MessageSource(context, key, log.name, options, options.format, pace_of_logs(spec), sender=True)
        source.obstacles.join(shared)
        inputs.append(await source.open(log, journalled=spec.settings.journalled))
    return inputs


def pace_of_logs(spec: InputSpec) -> Pace:
    return Pace.OPEN if spec.settings.ends else Pace.ENDLESS


class MessageSource(Source):
    """A journal's payloads are whole lines or documents. A broker's have no line end, and no check of their size."""

    async def open(self, log: MessageLog, *, journalled: bool) -> Self:
        self.log, self._journalled = log, journalled
        self.journal = log if isinstance(log, Journal) else None
        self.channel.set_working(True)
        saved = self.start().cursor
        self.cursor = {"log": await log.seek(saved and saved["log"]), "line": saved["line"] if saved else 1}
        return self

    async def read(self) -> None:
        self.channel.set_working(False)
        while messages := await self.log.read(self.run.budget.block):
            with self.channel.busy():
                size = sum(map(len, messages.payloads))
                results, line = await self.run.compute(partial(self._parse, messages.payloads), size)
                for parsed in results:
                    self.deliver(parsed)
                self.move_to({"log": messages.cursor, "line": line})
                self.counts.progress(self.counts.bytes_read + size)
                if self._journalled and not self.context.env.folder:  # nothing will read it again
                    await self.log.release(messages.cursor)
                await self.room()
                await self.context.rejects.room(self.id)

    async def committed(self, saved: Mapping[str, Any]) -> None:
        await self.log.release(saved["cursor"]["log"])

    def _parse(self, payloads: list[bytes]) -> tuple[list[Parsed], int]:
        """Lines are numbered on through all payloads, the same however those are grouped."""
        line, results = self.cursor["line"], []
        for data in self._documents(payloads):
            some, line = self._parse_one(data, line)
            results += some
        return [replace(parsed, bad=list(map(_with_true_reason, parsed.bad))) for parsed in results], line

    def _documents(self, payloads: list[bytes]) -> list[bytes]:
        """The payloads, joined where a fault in one cannot spread to the next."""
        if not self._journalled:
            limit = self.counts.options.max_record_size
            if max(map(len, payloads), default=0) > limit:
                payloads = [
                    p if len(p) <= limit else b'"a message of %d bytes, past max_record_size' % len(p) for p in payloads
                ]
        if not payloads or not (self.format == "jsonl" or (self.options.names and self.format != "json")):
            return payloads
        data = b"".join(payloads) if self._journalled else b"\n".join([*payloads, b""])
        if not self._journalled and (data.count(b"\n") > len(payloads) or b"\r" in data):
            payloads = [self._as_lines(payload) for payload in payloads]
            data = b"".join(payloads)
        return [data] if self.format == "jsonl" or b'"' not in data else [p or b"\n" for p in payloads]

    def _as_lines(self, payload: bytes) -> bytes:
        """A message may hold several lines, or one object spread over several."""
        payload = payload.rstrip(b"\r\n")
        if self.format != "jsonl" or not (b"\n" in payload or b"\r" in payload):
            return payload + b"\n"
        with suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.format(payload, indent=-1) + b"\n"
        with suppress(msgspec.DecodeError, RecursionError):
            for line in filter(bytes.strip, payload.splitlines()):
                msgspec.json.decode(line, type=msgspec.Raw)
            return payload + b"\n"
        # Line by line, a part of a broken object could pass for a record.
        return msgspec.json.encode(f"neither JSON nor JSON Lines: {payload.decode(errors='backslashreplace')}") + b"!\n"

    def _parse_one(self, data: bytes, line: int) -> tuple[list[Parsed], int]:
        reader = self.text_reader()
        in_lines = self.format == "jsonl"
        reader.resume(TextPosition(int(in_lines), line, "jsonl" if in_lines else None, {}))
        try:
            results = list(reader.push(data, Ahead.END))
            fatal = (
                [] if in_lines else [(bad.problem, bad.kind) for parsed in results for bad in parsed.bad if bad.fatal]
            )
        except DataError as error:
            fatal = [(error.problem, "malformed")]
        if fatal:
            problem, kind = fatal[0]
            whole = BadRecord(Place(self.id, line), problem, "", data.decode(errors="backslashreplace"), kind=kind)
            return [Parsed(bad=[whole])], line + 1
        if self.format != "json":
            return results, max(reader.position.line, line + 1)
        for index, parsed in enumerate(results):  # one line may hold many records
            bad = [replace(each, place=replace(each.place, number=line + n)) for n, each in enumerate(parsed.bad)]
            first, line = line + len(bad), line + len(bad) + len(parsed.batch or ())
            batch = parsed.batch and Batch(parsed.batch.rows, Span(self.id, range(first, line)))
            results[index] = replace(parsed, batch=batch, bad=bad)
        return results, line


def _with_true_reason(bad: BadRecord) -> BadRecord:
    """A stand-in is malformed only so that it is rejected, and begins with the reason."""
    if bad.text.removeprefix(_NEITHER).startswith(("\0\0", "\\u0000\\u0000")):
        problem = "the message starts as one for a schema registry does, in Avro, Protobuf or framed JSON."
        return replace(bad, problem=problem, remedy="Have it sent as plain JSON or CSV.")
    if not (found := _STAND_IN.match(bad.text)):
        return bad
    return replace(bad, problem=f"{found[1][:100]}.", kind="too_long" if bad.text.startswith(_TOO_LONG) else bad.kind)
