"""Bringing the inputs of a merge, a sort, a split or a diff to one layout and one key."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from streammerge.errors import UsageError, shown
from streammerge.formats.format import LOG_SLACK
from streammerge.formats.names import FORMATS
from streammerge.operations.inputs.description import declarations
from streammerge.operations.inputs.input import Input, check_named_fields, describe_again, describe_all
from streammerge.operations.inputs.keying import Keying, Purpose, key_names, locate, uses_columns
from streammerge.operations.inputs.shaping import Shaping
from streammerge.operations.inputs.surveying import Uses
from streammerge.operations.inputs.turns import Turns
from streammerge.operations.operation import Key, LayoutOptions
from streammerge.operations.step import Step
from streammerge.records.batch import Batch
from streammerge.records.keys.keyer import Keyer
from streammerge.records.schema.folding import Folding
from streammerge.records.schema.layout import Field, Layout, Policy
from streammerge.records.schema.scalars import SECOND
from streammerge.records.schema.shape import Shape
from streammerge.records.schema.types import TEXT
from streammerge.runtime.state import Scope, saved_records
from streammerge.structs import dataclass

_SILENT_PIPE = 1.0  # how long JSON output waits for an input's layout


@dataclass
class Alignment:
    """The fields say what the step's operator needs of its inputs."""

    step: Step[Any]
    purpose: Purpose | None = None  # of the key; None if there is none
    key: Key | None = None
    checks_order: bool = False
    forgives_logs: bool = False  # the slight disorder that logs have
    label: str | None = None
    drop_key: bool = False
    patience: float | None = _SILENT_PIPE
    generated: Sequence[tuple[Field, str]] = ()  # last fields that the operator adds, and their options
    needs_fields: bool = False  # even of Python objects
    compares: Folding | None = None  # it matches keys and compares fields, and overlooks this
    newest: Key | None = None  # which of the records with one key to keep
    per: Key | None = None  # what a sequence keeps its counts for

    def __post_init__(self) -> None:
        step = self.step
        self.inputs = step.stages
        self.layout: Layout | None = None  # of the output; None for Python objects that pass as they are
        for source in step.sources() if step.settings.layout in ("strict", "common") else ():
            if source.traits.forgiving and source.options and not source.options.names:
                raise UsageError(
                    f"this layout would depend on the first records that {shown(source.name)} happens to get.",
                    "Declare the fields of each network input with names.",
                )
        columns = bool(self.purpose) and uses_columns(self.key, step.inputs)
        self.keys = Keying(step.scope, self.purpose or "order", self.key, columns=columns, matching=self.compares)
        self._options: LayoutOptions = step.settings
        self._saved: Mapping[str, Any] | None = None
        self._silent: dict[Input, asyncio.Task[None]] = {}
        self._shapes_objects = False
        self._declared: list[object] = []
        self._second: Keying | None = None
        self._shaping: Shaping

    async def prepare(self) -> None:
        """Learn the layouts, settle the key, and give each input the channel that the operator reads."""
        step, options, header = self.step, self._options, await self.step.requirements.header()
        self._shapes_objects = (
            header or self.needs_fields or bool(options.layout or options.defaults or options.missing != "null")
        )
        delivery, policy = await step.requirements.delivery.get(), options.layout or self._default_policy(header)
        self._shaping = shaping = Shaping(
            options, policy, header=header, grows=delivery.in_parts or step.requirements.picks
        )
        self._declared = [options.layout, header, *declarations(step.inputs)]
        step.scope.keep("layout", self)
        # A header that has gone out stands, and does not wait for an input that has come since.
        fixed = shaping.needs_every_field and self._saved is not None
        waits = (shaping.needs_every_field and not fixed) or not (step.requirements.streaming and options.streams(0))
        waits |= delivery.at_end and delivery.typed and not (step.traits.endless or step.traits.objects)
        whole, staged = shaping.needs_every_field and not fixed, 0
        while fresh := self.inputs[staged:]:  # a followed glob may bring more meanwhile
            staged += len(fresh)
            for input in fresh:
                self._add_stage(input)
            described = list(filter(self._is_described, fresh))
            self._silent |= await describe_all(
                step.run, described, whole=whole, patience=None if waits else self.patience
            )
            while header and waits and (again := [input for input in described if await self._began_badly(input)]):
                await describe_all(step.run, again, whole=whole)
            await describe_again(self.inputs, whole=whole)
        self.keys.settle([(input, self.key) for input in self.inputs])
        self._arrange(fixed=fixed)
        for input in self.inputs:
            if input not in self._silent:
                self._attach(input)

    def start(self) -> None:
        turns = Turns(self.step.run.budget.most_readers // 4)
        for input in self.inputs:
            if describing := self._silent.pop(input, None):
                self.step.run.spawn_beside(self._join(input, describing), input.channel)
            else:
                input.start(turns)

    def add(self, input: Input) -> None:
        """Take in one more input while the operator runs."""
        self.inputs.append(input)
        self._add_stage(input)
        if self._is_described(input):
            describing = self.step.run.spawn(input.describe(whole=False))
            self.step.run.spawn_beside(self._join(input, describing), input.channel)
        else:
            self._fit(input, fixed=False)
            self._attach(input)
            input.start()

    def keyer(self) -> Keyer:
        """For records in the output's layout."""
        kept = [input.layout for input in self.inputs if input.layout and self._options.layout == "keep"]
        return self.keys.keyer_across(self.key, self.layout, kept)

    @cached_property
    def newest_keyer(self) -> Keyer | None:
        return self._second_keyer(self.newest, "order", "newest") if self.newest else None

    def per_keyer(self) -> Keyer:
        assert self.per
        return self._second_keyer(self.per, "match", "per")

    def _second_keyer(self, key: Key, purpose: Purpose, option: str) -> Keyer:
        """For records in the output's layout. An input that lacks the field has nulls in it."""
        key = tuple(replace(part, flag=f"--{option}") for part in key) if isinstance(key, tuple) else key
        names, columns = key_names(key), uses_columns(key, self.step.inputs)
        self._second = keys = Keying(self.step.scope.under(option), purpose, key, columns=columns)
        having = [each for each in self.inputs if all(locate(name, each.layout or Layout())[0] for name in names)]
        if columns and self._shaping.layout.fields and not (having or any(i.may_bring_any_field for i in self.inputs)):
            for name in names:
                self._shaping.layout.require(name, f"--{option}")
        keys.settle([(input, key) for input in having])
        kept = [input.layout for input in self.inputs if input.layout and self._options.layout == "keep"]
        return keys.keyer_across(key, self.layout, kept)

    def check_at_end(self) -> None:
        for keys in filter(None, [self.keys, self._second]):
            keys.check_at_end()

    def snapshot(self) -> dict[str, Any] | None:
        if not self._shaping.layout.fields:
            return None
        return {"declared": self._declared, "policy": self._shaping.policy, "layout": self._shaping.layout}

    def restore(self, saved: Mapping[str, Any] | None) -> None:
        if saved and saved["declared"] == self._declared and self.step.run.resumed:
            self._saved, self._shaping.policy, self._shaping.layout = saved, saved["policy"], saved["layout"]
        elif (
            saved
        ):  # the job has been corrected or has a new output, but the records that are held must not lose a field
            held = saved_records(list(self.step.scope.unclaimed().values()))
            names = {name for batch in held if isinstance(batch, Batch) for name in batch.rows.fields()}
            self._shaping.layout = Layout(tuple(replace(f, type=None) for f in saved["layout"] if f.name in names))

    def _default_policy(self, header: bool) -> Policy:
        if not self.step.traits.endless or self.step.requirements.format.now() is None or header:
            return "union"
        known = (later.now() for later in self.step.formats)
        return "union" if any(format and FORMATS[format].header for format in known) else "keep"

    def _is_shaped(self, input: Input) -> bool:
        return self._shapes_objects or not input.feed.traits.objects

    def _is_described(self, input: Input) -> bool:
        return self._is_shaped(input) or self.keys.columns

    def _add_stage(self, input: Input) -> None:
        generated = self.label, *(field.name for field, _ in self.generated)
        input.intake.reserved = [name for name in generated if name]
        keys = key_names(self.per) if self.purpose == "count" else [*key_names(self.key), *key_names(self.newest)]
        input.surveyor.uses = Uses(keys, self.compares is not None, self._options.missing == "default")
        if self._is_described(input) or self.purpose or self.label:
            input.add_stage()

    async def _began_badly(self, input: Input) -> bool:
        """Reject a sender's sample if none of it would pass, so that it does not decide the header."""
        if not (input.sample and input.feed.id and input.feed.traits.forgiving):
            return False
        trial = Keying(Scope(), self.keys.purpose, self.key, columns=self.keys.columns, matching=self.compares)
        trial.settle([(each, self.key) for each in self.inputs if each.described])
        self._attach_key(trial, input)
        return await input.reject_if_all_bad()

    async def _join(self, input: Input, describing: asyncio.Task[None]) -> None:
        await describing
        if self._shaping.needs_every_field:
            self._fit(input, fixed=True)
        else:
            self._arrange(fixed=False)
            if self.layout:
                self.step.declare(self.layout)
        self._attach(input)
        input.start()

    def _arrange(self, *, fixed: bool) -> None:
        shaping = self._shaping
        shaped = [input for input in self.inputs if input.described and self._is_shaped(input)]
        complete = all(input.described for input in self.inputs if self._is_described(input))
        if complete and not self._saved:
            check_named_fields(self.inputs)
        layout = (shaping.layout if fixed else shaping.combine(shaped, complete=complete)).without(self._dropped())
        if self.label:
            layout = layout.with_generated(Field(self.label, TEXT), "--label")
        for field, option in self.generated:
            layout = layout.with_generated(field, option)
        for input in self.inputs:
            self._fit(input, fixed=fixed)
        if (shaped or self._saved) and all(map(self._is_shaped, self.inputs)):
            still_open = not shaping.needs_every_field and (layout.open or not complete)
            self.layout = replace(layout, label=self.label, open=still_open)

    def _dropped(self) -> list[str]:
        if not (self.drop_key and isinstance(self.key, tuple)):
            return []
        name = self.key[0].field
        field, path = locate(name, self._shaping.layout)
        if path:
            raise UsageError(f"--drop-key cannot take {shown(name)} out of its field.", "Leave --drop-key out.")
        return [field.name if field else name]

    def _fit(self, input: Input, *, fixed: bool) -> None:
        """If the layout is `fixed`, the intake refuses the records that have a field which does not fit it."""
        intake = input.intake
        if self._is_shaped(input):
            self._shaping.fit(input, dropped=self._dropped())
        elif self.drop_key:
            intake.out = Shape((), extras=True, dropped=frozenset(self._dropped()))
        if fixed and intake.known is not None and intake.own and intake.out:
            intake.known = {slot.source for slot in intake.own.slots if slot.source and slot.name in intake.out.used}

    def _attach_key(self, keys: Keying, input: Input) -> None:
        if self.purpose:
            max_future = self.step.requirements.options.max_future if self._options.streams(0) else None
            keys.attach(input, self.key, checks_order=self.checks_order, max_future=max_future)

    def _attach(self, input: Input) -> None:
        self._attach_key(self.keys, input)
        if self.forgives_logs and input.feed.is_log and self.keys.orders_by_time:
            input.intake.slack = LOG_SLACK * SECOND
        input.intake.endless = input.feed.traits.endless
        name = os.fsencode(input.feed.name).decode(errors="backslashreplace")  # a file's need not be UTF-8
        input.intake.label = (self.label, name) if self.label else None
