"""What one output makes of its feed: its format, its fields, and the records that it cannot take.

Nothing upstream knows of any of this, so no output changes what another gets.
"""

import logging
import math
from dataclasses import replace

from streammerge.connectors.sink import Sink
from streammerge.errors import UsageError, listed, shown
from streammerge.formats.format import ROWS
from streammerge.formats.names import FORMATS
from streammerge.messages import say
from streammerge.operations.inputs.declared import misfits, with_declared_types
from streammerge.plan.schema import Schema
from streammerge.plan.uses import Uses
from streammerge.records.batch import Batch
from streammerge.records.origin import BadRecord
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.layout import Field, Layout
from streammerge.records.values import levelled
from streammerge.runtime.feed import Feed, await_inputs

log = logging.getLogger("streammerge")

_ONLY_JSON = say("Write JSON, or declare every field in advance with {--names}.")
_NEW_HEADER = "Write JSON, or start again with a new output, whose header will then have it."
_NEW_PARTS = "Write JSON, or parts with roll in a job file."
_NEW_OUTPUT = " If the output has a header, give the job a new output as well."


def format_of(schema: Schema, named: str | None) -> str | None:
    """The one that is `named`, or else that of the first input that has one. None while that is not known."""
    if named:
        return named
    for index, source in enumerate(sources := schema.sources):
        if source.format == "log":  # log text cannot hold the other inputs' fields
            later = [each for each in sources[index:] if each.format != "log"]
            return (
                "jsonl" if any(each.format for each in later) else None if any(each.silent for each in later) else "log"
            )
        if source.format:
            return "csv" if FORMATS[source.format].binary or not FORMATS[source.format].encoder else source.format
        if source.silent:
            return None
    return None if schema.endless and not schema.layout else "csv"


def uses_of(schema: Schema, named: str | None) -> Uses:
    """What an output uses of its records. While its format is not known, that may be anything."""
    if not (name := format_of(schema, named)):
        return Uses(every_name=True, every_type=True, nested=True, changes=True)
    format = FORMATS[name]
    # JSON goes to JSON as it is, but beside CSV its types help to decide what becomes of that.
    is_as_it_is = all(each.format in ("json", "jsonl") for each in schema.sources) and not format.binary
    return Uses(
        every_name=format.header,
        every_type=format.typed and not is_as_it_is,
        digits=format is ROWS,
        nested=format.columnar,
        changes=format.marks,
    )


class Adapter:
    def __init__(self, feed: Feed, sink: Sink, named: str | None) -> None:
        self._feed, self._sink, self._named = feed, sink, named
        self._header: Layout | None = None  # the fields that it has begun with, if it can take no others
        self._saved: Layout | None = None
        self._is_checked = False

    async def settle(self) -> tuple[Layout, str]:
        """Wait until the format is known, and as many of the fields as that needs."""
        feed, context = self._feed, self._sink.context
        while not ((format := self._format()) and self._can_begin(format)):
            if feed.channel.error and (feed.schema.silent or not len(feed.channel)):
                raise feed.channel.error
            await await_inputs(context.run, [feed.channel], feed.schema.silent, math.inf)
        layout = self.layout(format)
        if self._waits_for_a_record(format) and (batch := await feed.channel.peek()):
            layout = _with_fields_of(batch.rows.slice(0, 1), layout)
        if FORMATS[format].header and not self._sink.widens:
            self._header, self._is_checked = layout, layout.open or feed.schema.endless or not layout.fields
        if not FORMATS[format].typed and (
            mixed := [field.name for field in layout if field.type and field.type.is_levelled]
        ):
            log.warning(
                "the inputs spell %s in different ways, and %s keeps each as it is.", listed(mixed), format.upper()
            )
        return layout, format

    def layout(self, format: str) -> Layout:
        layout = self._earlier_header() or self._feed.schema.layout or Layout()
        if layout.ragged and FORMATS[format].header:
            raise UsageError(
                say("{--layout:keep} needs JSON output."), say("Add {--to:jsonl}, or use {--layout:union}.")
            )
        if FORMATS[format].typed and not self._feed.schema.may_bring_any_field:
            _refuse_ambiguous_numbers(layout, self._feed.schema)
        return replace(layout, beyond=())

    def _waits_for_a_record(self, format: str) -> bool:
        """A sender's first records may all be rejected, and must then not decide what the header lacks."""
        schema = self._feed.schema
        is_open = schema.from_senders and schema.layout and schema.layout.open
        return (
            bool(is_open)
            and FORMATS[format].header
            and not ((self._saved and self._sink.context.env.resumed) or self._sink.widens)
        )

    def _format(self) -> str | None:
        return format_of(self._feed.schema, self._named) or ("csv" if self._has_ended else None)

    @property
    def _has_ended(self) -> bool:
        return self._feed.channel.ended

    def _can_begin(self, format: str) -> bool:
        schema, channel = self._feed.schema, self._feed.channel
        if self._has_ended or self._earlier_header():
            return True
        if schema.silent:
            return not FORMATS[format].header and bool(len(channel))
        return bool(schema.layout or len(channel))

    def _earlier_header(self) -> Layout | None:
        """One that has gone out stands, even with a sender's further fields or without those of a glob's new file."""
        schema, saved = self._feed.schema, self._saved
        if not (saved and self._sink.context.env.resumed):
            return None
        now = schema.layout or Layout()
        has_fewer = any(source.is_pattern for source in schema.sources) and set(saved.names) <= set(now.names)
        has_more = schema.from_senders and now.open and set(saved.names) >= set(now.names)
        return replace(saved, label=now.label, diff=now.diff) if has_fewer or has_more else None

    def may_refuse(self, format: str) -> bool:
        return self._is_checked or bool(self._declared(format))

    def refusals(self, batch: Batch, format: str) -> dict[int, BadRecord]:
        """By index, the records that the output cannot take. This blocks."""
        return dict(sorted((misfits(batch, self._declared(format)) | self._with_new_fields(batch)).items()))

    def _declared(self, format: str) -> list[Field]:
        """JSON and a sheet can hold any value, so unlike a typed column they would not notice one that does not fit.

        Nor would a folder's name, or a table's column for long numbers.
        """
        layout = self._feed.schema.layout or Layout()
        return [
            field
            for field in with_declared_types((*layout, *layout.beyond))
            if _is_json(format)
            or FORMATS[format].cells
            or field.name in self._sink.untyped
            or (FORMATS[format] is ROWS and not layout.diff and field.type and field.type.is_long_number)
        ]

    def _with_new_fields(self, batch: Batch) -> dict[int, BadRecord]:
        if not (self._header and self._header.fields and self._is_checked):
            return {}
        rows, bad = batch.rows.sparse(), {}
        for name in rows.fields():
            for index in () if name in self._header.by_name else rows.having(name):
                problem = f"the field {shown(name)} is new, and the layout is already fixed."
                bad[index] = batch.bad(index, problem, self._remedy(), fatal=True, kind="new_field")
        return bad

    def _remedy(self) -> str:
        schema = self._feed.schema
        has_header = not (schema.from_senders or (schema.layout and schema.layout.open))
        if self._sink.context.resumes:  # a restart finds the fields that were saved, and the header that was written
            return (_NEW_PARTS if has_header else _ONLY_JSON) + _NEW_OUTPUT
        return _NEW_HEADER if has_header else _ONLY_JSON

    def with_values(self, batch: Batch, format: str) -> Batch:
        """JSON gets the values of a field that its inputs spell in different ways. This blocks."""
        layout = self._feed.schema.layout or Layout()
        return batch.with_rows(levelled(batch.rows, layout)) if self.levels(format) else batch

    def levels(self, format: str) -> bool:
        layout = self._feed.schema.layout or Layout()
        return _is_json(format) and any(field.type and field.type.is_levelled for field in layout)

    def snapshot(self) -> Layout | None:
        return self._header or self._saved

    def restore(self, saved: Layout | None) -> None:
        self._saved = saved


def _is_json(format: str) -> bool:
    return FORMATS[format].typed and not FORMATS[format].binary


def _refuse_ambiguous_numbers(layout: Layout, schema: Schema) -> None:
    """For an output that writes each field of a declared number type as numbers."""
    for field in layout:
        if (type := field.type) and type.certain and type.family == "number" and type.spelling.way == "ambiguous":
            having = (
                each
                for each in schema.sources
                for own in each.layout or ()
                if own.type and own.type.spelling.example == type.spelling.example
            )
            one, other = (f"{field.name}={type.meant}({mark})" for mark in ".,")
            input = next(having, schema.sources[0]).id.name
            raise UsageError(
                f"{input}: {shown(field.name)} has numbers such as "
                f"{shown(type.spelling.example)}, in a notation that is ambiguous.",
                say("Give its decimal mark, as in {--type:{}|{}}.", one, other, about=input),
            )


def _with_fields_of(record: Rows, layout: Layout) -> Layout:
    further = [name for name in record.sparse().fields() if name not in layout.by_name]
    return replace(
        layout, fields=(*layout, *(Field(name, record.column(name).first_type(), json=True) for name in further))
    )
