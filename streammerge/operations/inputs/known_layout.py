"""One input's fields and types as it is read: learnt from its sample, completed on demand, and kept in the state."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from streammerge.operations.inputs.description import (
    declarations,
    observed_layout,
    senders_layout,
    take_sample,
    with_types,
    without_values,
)
from streammerge.operations.inputs.surveying import Surveyor
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.layout import Layout, loose
from streammerge.records.schema.types import SAMPLE_SIZE, Type
from streammerge.runtime.feed import Feed, Requirements
from streammerge.runtime.run import Run

if TYPE_CHECKING:
    from streammerge.records.survey import Survey

_STALE_SAMPLE = 0.5  # seconds


class KnownLayout:
    """After a restart the fields are learnt again only under other `names`, and their types under other `nulls`."""

    def __init__(self, run: Run, feed: Feed, requirements: Requirements) -> None:
        self.surveyor = Surveyor(run, feed, requirements)
        self.layout: Layout | None = None  # None for an input with no records and no header
        self.beyond: dict[str, Type | None] = {}  # the types of paths such as user.id, and of late fields
        self.complete = False  # the types are those of all the records
        self.sampled = 0  # how many records the sample had
        self.settled = False  # its step has begun, so a restart must find the same
        self._sample_ended: float | None = None
        self._had = 0  # how many records had come by then
        self._run, self._feed, self._requirements = run, feed, requirements

    @property
    def provisional(self) -> bool:
        """Whether the types rest on a sample, and all the records can be looked at instead."""
        return bool(self.layout) and not self.complete and self.surveyor.can_see_all

    @property
    def has_outgrown_sample(self) -> bool:
        """More records have come while its step waited for another input."""
        channel, now = self._feed.channel, asyncio.get_running_loop().time()
        waited = self._sample_ended is not None and now - self._sample_ended > _STALE_SAMPLE
        return waited and channel.live and not self.complete and self._had < min(channel.pushed, SAMPLE_SIZE)

    async def learn(self, reserved: Collection[str], *, whole: bool) -> Rows | None:
        """Gives the sample, unless the layout was restored. `whole` asks for every field, not only the sample's."""
        feed, surveyor, restored = self._feed, self.surveyor, bool(self.settled and self.layout)
        sample = None if restored else await self._observe(reserved)
        self._run.starvation.stop_expecting(feed.channel)
        if not (self.layout and (self.layout.fields or sample)):
            self.layout = None
            return sample
        finds_fields = whole and self.layout.open and not (restored or self.complete)
        if self.provisional:
            typed = surveyor.types_for_output(self.layout)
            # A cluster's workers cannot stop to look at the rest.
            if typed or surveyor.is_in_doubt(self.layout, self.beyond) or self._run.options.cluster:
                await self.take_all(every_field=typed)
        if finds_fields and (feed.rereadable or self.provisional or surveyor.whole):
            await self.take_all(finds_fields=True)
        return sample

    async def take_all(self, *, every_field: bool = False, finds_fields: bool = False) -> None:
        """Give the fields that are in use, or every field, the types of all the records."""
        survey = await self.surveyor.see_all(every_field=every_field)
        assert self.layout
        self._type_by(survey, observed_layout(self.layout, survey.tallies if finds_fields else (), self._feed.name))
        self.complete = True

    async def _observe(self, reserved: Collection[str]) -> Rows | None:
        feed, requirements = self._feed, self._requirements
        if requirements.preview and feed.inputs:  # a step may have to read everything before it gives a sample
            self.layout, self.complete = await feed.planned(), True
            return None
        declared = await feed.planned() if feed.may_know_its_types else Layout()
        if declared.fields and all(field.type and field.type.certain for field in declared):
            self.layout, self.complete = declared, True
            return None
        from_sender = feed.traits.forgiving and feed.options and not feed.options.names
        needs_a_field = bool(from_sender) and await requirements.header()
        following, is_all = None, False
        for streaming in (requirements.streaming, False):
            if feed.deferred:
                sample, is_all = await feed.sample_apart()
            else:
                sample, following = await take_sample(feed, streaming=streaming, needs_a_field=needs_a_field)
            size = 0 if feed.traits.objects else sum(rows.nbytes for rows in (sample, following) if rows)
            await self._run.compute(partial(self._learn_from, sample, following, reserved), size)
            # A pause in a pipe is no reason to give up on a notation that the next records may show.
            if feed.traits.endless or not (self.layout and self.surveyor.is_ambiguous(self.layout)):
                break
        self.sampled = len(sample or ())
        self._had, self._sample_ended = feed.channel.pushed, asyncio.get_running_loop().time()
        # A cluster's worker is given no records to sample, but can have the survey that was made for it.
        self.complete = (is_all or feed.channel.all_shown(self.sampled)) and bool(
            sample or feed.id or not feed.rereadable
        )
        if self.layout and self.complete and feed.id and not sample:
            self.layout = without_values(self.layout)
        return sample

    def _learn_from(self, sample: Rows | None, following: Rows | None, reserved: Collection[str]) -> None:
        feed = self._feed
        from_sender = feed.traits.forgiving and feed.options
        if not sample:
            self.layout = feed.layout
            return
        if from_sender:
            self.layout = layout = senders_layout(feed, sample, reserved)
        else:
            names = () if feed.inputs and feed.layout else sample.fields()
            self.layout = layout = observed_layout(feed.layout, names, feed.name)
        if feed.traits.objects:
            found = {field.name: sample.detect(field.name) for field in layout if not field.type}
            self.layout = with_types(layout, found, feed)
        elif not (from_sender and self._requirements.computes):  # a sum must not depend on what came first
            unsure = set(map(loose, self._requirements.computed)) if feed.traits.forgiving else set()
            names = [name for name in layout.names if loose(name) not in unsure]
            self._type_by(self.surveyor.of_sample(sample, following, names), layout)

    def _type_by(self, survey: Survey, layout: Layout) -> None:
        found = survey.types()
        counted = {name: type for name, type in found.items() if type and survey.covers(name)}
        sampled = {field.name: field.type for field in layout if field.type and field.name not in counted}
        self.layout = with_types(layout, found | sampled, self._feed)
        self.beyond = {name: type for name, type in found.items() if name not in layout.by_name}

    def snapshot(self) -> dict[str, Any]:
        beyond = [[name, type] for name, type in self.beyond.items()]
        return {
            **self._declared(),
            "layout": self.layout if self.settled else None,
            "beyond": beyond,
            "complete": self.complete,
        }

    def restore(self, saved: Mapping[str, Any]) -> None:
        declared, layout = self._declared(), saved["layout"]
        if saved["declared"] != declared["declared"] or not layout:
            return
        self.settled = True
        if saved["nulls"] == declared["nulls"]:
            self.layout, self.beyond, self.complete = layout, dict(saved["beyond"]), saved["complete"]
        else:
            fields = (each if each.type and each.type.certain else replace(each, type=None) for each in layout)
            self.layout = replace(layout, fields=tuple(fields))

    def _declared(self) -> dict[str, Any]:
        options = self._feed.options
        if not options:
            return {"declared": declarations(self._feed.inputs), "nulls": None}
        return {"declared": list(options.names), "nulls": None if options.nulls is None else list(options.nulls)}
