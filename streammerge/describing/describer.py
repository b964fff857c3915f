"""Describing one input, and passing on only the records that its description covers.

1. The description comes from the state, from the input's stored types, or from its sample.
2. A sample is a guess. If all the records can be looked at, and the guess will not do, they are surveyed first.
3. While it is a guess, each batch is checked before it is passed on, and a survey corrects it if one does not fit.
4. An input that cannot be surveyed keeps its first types. Its batches are watched only for new fields and first values.
"""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

from streammerge.describing.input import Input, ReadContext
from streammerge.describing.sample import take_sample
from streammerge.plan.description import Description, Pace
from streammerge.plan.inputs import schema_of
from streammerge.records.batch import Batch
from streammerge.records.origin import InputId
from streammerge.records.schema.layout import union
from streammerge.runtime.feed import Feed

if TYPE_CHECKING:
    from streammerge.describing.examination import Examination
    from streammerge.records.survey import Survey


class Binder(Protocol):
    """What a describer needs of the run."""

    @property
    def may_guess(self) -> bool:
        """Whether it may go on with a sample where it could have a survey."""

    @property
    def can_always_start_again(self) -> bool:
        """Whether nothing will be published before the end, and every input can be read again."""

    async def bind_again(self) -> None:
        """A description has changed. This returns when every node knows."""

    def start_again_if_possible(self) -> None:
        """A guess has proved wrong. This returns only if the run has to go on."""

    def retire(self, describer: "Describer") -> None: ...


class Describer(Feed):
    """It is the input's feed."""

    def __init__(self, input: Input, context: ReadContext, binder: Binder, surveyed: "Survey | None" = None) -> None:
        """`surveyed` is what an attempt of this run that was given up has found."""
        self.input, self.description = input, input.declared()
        self.context, self._binder, self._run = context, binder, context.run
        self._scope = context.state.under("inputs", *input.id.key)
        self._surveyed = surveyed
        self._examination: Examination | None = None
        self._covered: list[str] | None = None  # the fields that have been surveyed, if there has been a survey
        self._turn = asyncio.Lock()  # to take records from the input
        self._holding = False
        self.is_examined = False  # else nothing depends on its fields
        super().__init__(schema_of(self.description), input.channel)
        self._scope.keep("description", self)

    def start(self, *, waits_for_pipes: bool) -> None:
        """Choose how records get to the feed. Call this before anyone reads it."""
        input, description, uses = self.input, self.description, self.context.uses()
        if not input.is_examined:
            return None
        if description.objects and not (uses.named or uses.every_name or uses.compared):
            self.description = replace(description, silent=False)
            return self._run.let_spill(self.channel) if input.has_writer else None
        urgency, self.is_examined = self.context.urgency(), True
        awaited = not (input.channel.live and urgency.streamed) or (
            waits_for_pipes and not urgency.watched and not description.objects
        )
        self.description = replace(description, awaited=awaited)
        if input.rereadable and (description.complete or not (uses.values or uses.every_type)):
            return None  # there is nothing to check
        self._run.starvation.inputs.add(input.channel)
        self.channel = self._run.channel_after(input.channel)
        self._run.let_spill(
            input.channel, lambda: self._holding, starved=lambda: input.has_writer and self.description.silent
        )
        return self._run.let_spill(self.channel) if input.has_writer else None

    @property
    def can_see_all(self) -> bool:
        """Else the input is live, and what it has shown so far has to do."""
        description = self.description
        if description.objects:  # which are held only for the sake of typed columns
            return self.input.rereadable or (self.context.uses().nested and self.context.urgency().can_wait)
        if description.pace > Pace.PIPED:
            return False
        return not self.input.channel.live or self.context.urgency().can_wait

    @property
    def surveyed(self) -> "Survey | None":
        return self._surveyed

    # The first description

    async def sample(self, *, anew: bool = False) -> None:
        from streammerge.describing.examination import Examination

        input, description = self.input, self.description
        if not (description.silent or anew):
            self._examination = Examination.of_saved(description, input.layout, self.context.uses())
            return
        until_pause = self.context.urgency().streamed
        while True:
            sample, is_all = await take_sample(input, until_pause=until_pause)
            examine = partial(Examination.of_sample, self._declared(), input, sample, is_all, self.context.uses())
            size = sample.nbytes if sample and not description.objects else 0
            self._examination = await self._run.compute(examine, size)
            # A pause in a pipe is no reason to give up on a notation that the next records may show.
            if not (until_pause and description.pace == Pace.PIPED and self._examination.is_ambiguous):
                return
            until_pause = False

    def take_format(self) -> bool:
        """Whether the sample has shown it."""
        format, before = self.input.declared().format, self.description
        if format and not before.format:
            self.description = replace(before, format=format)
        return self.description is not before

    async def look_further(self) -> None:
        """Survey all the records, if the sample will not do."""
        assert self._examination
        examination = self._examination = self._examination.for_uses(self.context.uses())
        if self.can_see_all and not examination.description.complete:
            may_guess_all = (
                examination.needs_every_type and self._binder.may_guess and self._binder.can_always_start_again
            )
            if may_guess_all and (guessing := examination.guessing_columns()):
                self._examination = guessing
                return
            every_field = examination.needs_every_type or (
                examination.wanted.uses.compared and not self._binder.may_guess
            )
            if every_field or examination.is_in_doubt or (examination.has_guesses and not self._binder.may_guess):
                await self._survey(every_field=every_field)

    def take_description(self) -> None:
        assert self._examination
        self.description = self._examination.described(is_live=not self.can_see_all)

    def _declared(self) -> Description:
        return replace(self.input.declared(), awaited=self.description.awaited)

    # Looking at all the records

    async def survey(self) -> None:
        """Type every field by all the records, if that can be done."""
        if self.can_see_all and not self.description.objects:
            async with self._turn:
                await self._correct(every_field=True)

    async def _survey(self, *, every_field: bool) -> None:
        """A file is read a second time. A pipe's records are held, on disk if need be, until it ends."""
        examination, input = self._examination, self.input
        assert examination
        survey = examination.wanted.survey(every_field=every_field or examination.wanted.uses.compared)
        if self._covered is not None and survey.only is not None and set(survey.only) <= set(self._covered):
            return
        if self._surveyed and (self._surveyed.only is None or survey.only is not None):
            survey = self._surveyed
        elif input.rereadable:
            await input.scan(survey)
        else:
            survey.merge(examination.passed)
            await self._hold(survey)
        self._surveyed, self._covered = survey, sorted(survey.only or ())
        examination.take_whole(survey)

    async def _hold(self, survey: "Survey") -> None:
        def count() -> None:
            for batch in channel.remaining():
                survey.add(batch.rows)

        channel, self._holding = self.input.channel, True
        channel.want(0)
        with self._run.starvation.awaiting(self.name):  # its writer may first have to be rid of another pipe's records
            while not (channel.ended or channel.error):
                await channel.news(None)
        await self._run.compute(count)

    async def _correct(self, *, every_field: bool) -> None:
        examination, guessed = self._examination, self.description
        assert examination
        if guessed.complete:
            return
        await self._survey(every_field=every_field)
        true = self.description = examination.described(is_live=False)
        if examination.differs_from(guessed):
            self._binder.start_again_if_possible()
            if self.input.channel.taken:
                examination.refuse_if_misread(guessed, true)
            await self._binder.bind_again()

    # Passing records on

    async def pass_on(self) -> None:
        """Check each batch against the description, which is corrected before a batch that does not fit goes on.

        Emits   when the input has records.
        Holds   nothing: records stay in the input's channel until they are in the feed's.
        """
        input = self.input.channel
        while batch := await input.peek():
            async with self._turn:
                await (self._check(batch) if self.can_see_all else self._watch(batch))
                input.drop(len(batch))
                self.channel.push(batch)
            del batch
            await self.channel.room()
        assert self._examination
        if not self.can_see_all:
            await self._widen(self._examination.ended(self.input.layout))

    async def _check(self, batch: Batch) -> None:
        examination = self._examination
        assert examination
        if not self.description.sampled:
            await self._describe_anew()
        elif self._covered is None and not self.description.complete:
            check = partial(examination.check, batch.rows, counts_all=not self.input.rereadable)
            if not await self._run.compute(check, batch.nbytes // 16):
                await self._correct(every_field=examination.guesses_columns)

    async def _watch(self, batch: Batch) -> None:
        examination = self._examination
        assert examination
        if not self.description.sampled:
            await self._describe_anew()
        elif examination.expects_more:
            size = 0 if self.description.objects else batch.nbytes // 16
            await self._widen(await self._run.compute(partial(examination.watch, batch.rows), size))

    async def _describe_anew(self) -> None:
        """It has had only a header, or records without a value."""
        if self.description.complete:
            return
        await self.sample(anew=True)
        await self.look_further()
        self.take_description()
        await self._binder.bind_again()

    async def _widen(self, description: Description) -> None:
        if description != self.description:
            self.description = description
            await self._binder.bind_again()

    def absorb(self, member: Description) -> None:
        """A pattern keeps the fields of each file that goes, so that no schema narrows."""
        own = self.description
        layouts = [layout for layout in (own.layout, member.layout) if layout]
        layout, sampled = union(layouts) if layouts else None, max(own.sampled, member.sampled)
        self.description = replace(own, layout=layout, format=own.format or member.format, sampled=sampled)

    # As a feed

    @property
    def deferred(self) -> bool:  # type: ignore[override]
        return self.input.deferred

    def read_from(self, feeds: Sequence[Feed]) -> None:
        self.inputs = list(feeds)
        self.input.read_from(feeds)

    def origins(self) -> list[InputId]:
        return super().origins() if self.inputs else [self.input.id]

    def begin_reading(self) -> None:
        self.input.begin_reading()

    def unconsumed(self) -> Iterable[Batch]:
        if self.channel is not self.input.channel:
            yield from self.channel.remaining()
        yield from self.input.unconsumed()

    def retire(self) -> None:
        self._binder.retire(self)
        self._scope.forget()
        self.input.retire()

    # After a restart the fields are learnt again only under other `names`, and their types under other `nulls`.

    def snapshot(self) -> dict[str, Any]:
        description = self.description
        return {
            **_reading_options(description),
            "layout": None if description.silent else description.layout,
            "format": description.format,
            "sampled": description.sampled,
            "complete": description.complete,
            "covered": self._covered,
            "queue": [] if self.channel is self.input.channel else self.channel.snapshot(),
        }

    def restore(self, saved: Mapping[str, Any]) -> None:
        self.input.channel.put_back(saved["queue"])
        description, options, layout = self.description, _reading_options(self.description), saved["layout"]
        if saved["names"] != options["names"] or not layout:
            return
        format, sampled = description.format or saved["format"], saved["sampled"]
        self.description = replace(
            description, silent=False, layout=layout, format=format, sampled=sampled, live=description.pace > Pace.PIPED
        )
        if saved["nulls"] == options["nulls"]:
            self.description, self._covered = replace(self.description, complete=saved["complete"]), saved["covered"]
        else:
            untyped = layout.mapped(
                lambda field: field if field.type and field.type.certain else replace(field, type=None)
            )
            self.description = replace(self.description, layout=untyped)


def _reading_options(input: Description) -> dict[str, list[str] | None]:
    names, nulls = (input.options.names, input.options.nulls) if input.options else ((), None)
    return {"names": list(names), "nulls": None if nulls is None else list(nulls)}
