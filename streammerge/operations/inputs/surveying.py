"""What the values of one input show: those of its sample at first, and all of them once an answer depends on it."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from streammerge.records.rows.rows import Rows
from streammerge.records.schema.layout import Layout, loose
from streammerge.records.schema.types import Type
from streammerge.runtime.feed import Feed, Requirements
from streammerge.runtime.run import Run
from streammerge.structs import dataclass

if TYPE_CHECKING:
    from streammerge.records.survey import Survey


@dataclass(frozen=True)
class Uses:
    """What a step does with an input's values."""

    keys: Sequence[str] = ()  # the fields and paths that it orders or matches by
    compares: bool = False  # every field
    defaults: bool = False  # it fills fields in by their types


class Surveyor:
    """A file is read a second time. A pipe's records are counted as they pass, and the rest are held until it ends."""

    def __init__(self, run: Run, feed: Feed, requirements: Requirements) -> None:
        self.uses = Uses()
        self.whole: Survey | None = None
        self.turn = asyncio.Lock()  # to take records from the feed
        self.holding = False  # the feed's channel spills
        self._run, self._feed, self._requirements = run, feed, requirements
        self._passed: Survey | None = None

    @property
    def can_see_all(self) -> bool:
        """Else the input is live, and its sample has to do."""
        feed, requirements = self._feed, self._requirements
        delivery = requirements.delivery.now()
        may_wait = not (feed.channel.live and requirements.streaming) or bool(delivery and delivery.at_end)
        return may_wait and not (feed.traits.objects or feed.traits.endless)

    def types_for_output(self, layout: Layout) -> bool:
        """Whether the output will be given values by these fields' types. A step's inputs see to its own."""
        delivery = self._requirements.delivery.now()
        if not delivery or self._feed.inputs or all(field.type and field.type.certain for field in layout):
            return False
        are_json = layout.open or all(field.json for field in layout)
        return self.uses.defaults or delivery.binary or (delivery.typed and not are_json)

    def types_for_later(self, layout: Layout) -> bool:
        """Whether a later step, which may get only some of the records, has to be told a notation that all show."""
        return self._requirements.passed_on and not self._feed.inputs and any(_is_unusual(f.type) for f in layout)

    def is_in_doubt(self, layout: Layout, paths: dict[str, Type | None]) -> bool:
        """Whether a sample has shown anything but plain values in a field whose values are used."""
        keys, every = self._key_names(), self.uses.compares or self._requirements.computes
        types = [field.type for field in layout if every or loose(field.name) in keys]
        of_keys = [
            *(field.type for field in layout if loose(field.name) in keys),
            *(paths[name] for name in paths if loose(name) in keys),
        ]
        return None in of_keys or any(map(_is_unusual, (*types, *of_keys)))

    def is_ambiguous(self, layout: Layout) -> bool:
        used = (field for field in layout if self.uses.compares or loose(field.name) in self._key_names())
        return any(field.type and field.type.way == "ambiguous" for field in used)

    def new_survey(self, *, every_field: bool) -> Survey:
        from streammerge.records.survey import Survey

        options, every = self._feed.options, every_field or self.uses.compares or self._requirements.computes
        paths = [self.as_read(name) for name in self.uses.keys if "." in name]
        return Survey(self._feed.name, options.nulls if options else None, None if every else self._key_names(), paths)

    def of_sample(self, sample: Rows, following: Rows | None, names: Sequence[str]) -> Survey:
        """The keys of the `following` records count too, so that the first batch is never at odds with its sample."""
        survey = self.new_survey(every_field=True)
        survey.only, survey.skips_others = set(map(loose, names)), True
        survey.add(sample)
        if following and self._key_names() and self.can_see_all:
            of_keys = replace(survey.blank(), only=self._key_names(), skips_others=True)
            of_keys.add(following)
            survey.merge(of_keys)
        return survey

    def count_passing(self, rows: Rows) -> None:
        """Blocks. These records are about to leave the feed."""
        if not (self.whole or self._feed.rereadable):
            self._passed = self._passed or self.new_survey(every_field=False)
            self._passed.add(rows)

    async def see_all(self, *, every_field: bool) -> Survey:
        async with self.turn:
            if not self.whole or (every_field and self.whole.only is not None):
                survey = self._passed or self.new_survey(every_field=every_field)
                await (self._feed.scan(survey) if self._feed.rereadable else self._hold(survey))
                self.whole = survey
        return self.whole

    async def _hold(self, survey: Survey) -> None:
        run, channel = self._run, self._feed.channel

        def count() -> None:
            for batch in channel.remaining():
                survey.add(batch.rows)

        run.let_spill(channel, lambda: self.holding)
        self.holding = True
        channel.want(0)
        run.starvation.expect_layout(channel)  # whoever writes it may first have to be rid of another pipe's records
        while not (channel.ended or channel.error):
            await channel.news(None)
        run.starvation.stop_expecting(channel)
        await run.compute(count)

    def as_read(self, name: str) -> str:
        renames = self._feed.options.rename.items() if self._feed.options else ()
        first, dot, rest = name.partition(".")
        olds = {loose(new): old for old, new in renames}
        return olds.get(loose(name)) or olds.get(loose(first), first) + dot + rest

    def type_of_path(self, name: str, types: dict[str, Type | None]) -> Type | None:
        return types.get(self.as_read(name))

    def _key_names(self) -> set[str]:
        return {loose(self.as_read(name)) for name in (*self.uses.keys, *self._requirements.computed)}


def _is_unusual(type: Type | None) -> bool:
    return bool(type and (type.way != "plain" or type.example))
