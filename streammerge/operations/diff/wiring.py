"""The wiring of a diff."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from streammerge.errors import UsageError, shown
from streammerge.kernel.binding import Ints
from streammerge.messages import say
from streammerge.operations.diff.binding import BoundDiff, bind_diff
from streammerge.operations.diff.flagging import Differ, Flagger, Outcome, check_deletions, report_no_matches
from streammerge.operations.diff.key_search import KeySearch
from streammerge.operations.diff.keyless import Records, Strays, WholeKeyer
from streammerge.operations.diff.options import DiffOptions
from streammerge.operations.diff.planning import key_paths
from streammerge.operations.diff.repeats import Repeats
from streammerge.operations.diff.report import Report
from streammerge.operations.diff.sparing import Sparing
from streammerge.operations.diff.telling import Telling
from streammerge.operations.merge.duplicates import Distinct, distinct_for
from streammerge.operations.sides.listing import Lister
from streammerge.operations.sides.near_misses import KEYS_KEPT, KeyWatch
from streammerge.operations.sides.notes import notes_on_inputs, rejected_of
from streammerge.operations.sides.ordering import Sieve, in_key_order, partners_of
from streammerge.operations.step import Step, StepNode
from streammerge.options.changes import FLAGS
from streammerge.plan.binding import BoundNode
from streammerge.plan.schema import Schema
from streammerge.records.batch import Batch
from streammerge.records.keys.keyer import Keyer
from streammerge.records.keys.matching import MatchKeyer
from streammerge.records.schema.layout import Layout
from streammerge.report.findings import Findings

_STRETCH_BITS = 17
_REPEAT_REMEDY = say("Add a field to the key, or choose {--duplicates:first|last|pair}, or {--newest:FIELD}.")


class Diff(Step[DiffOptions, BoundDiff]):
    @classmethod
    def bind(cls, node: StepNode, inputs: Sequence[Schema]) -> BoundDiff:
        return bind_diff(node.name, cast(DiffOptions, node.options), inputs)

    def start(self) -> None:
        options = self.settings
        self.run.budget.add_sorters(2, hold_all=options.needs_all)
        self._flags, self._changes = self.context.counts.table("flags", FLAGS), self.context.counts.table("changes")
        self._lister = Lister(options, lambda: self.schema, (options.flag_field, options.changes), options.most_listed)
        self._report, self._has_surveyed = None, False
        if options.report or options.where:
            self._report = self.scope.keep("report", Report(self._lister, lists=bool(options.report)))
        self._records = Records(options.folding, lambda: (self.bound.comparer, self.bound.wholes))
        self.watch_keys, self._strays = KeyWatch(self, []), Strays()
        super().start()

    async def operate(self) -> None:
        await self.hear(records=not self.schema.objects)
        self._lister.keys = key_paths(self.bound.options, self.schema.layout or Layout())
        if self._report:
            self._report.catch_up(self._flags, self._changes, self.bound.fields.fields)
        differ = Differ(self.channel, self.run, self._flagger, self._survey, self._count)
        await (self._by_key(differ) if "key" in self.keys else self._by_whole_records(differ))
        check_deletions(self._flags, self.settings.deletion_limit, self.schemas[1].name, at_end=True)
        self.check_at_end()

    async def _by_key(self, differ: Differ) -> None:
        options, keying = self.settings, self.keys["key"]
        self.watch_keys = KeyWatch(self, [keying.shared_keyer()] * 2)
        sifts = "identical" not in options.only and keying.comparisons and not self._report
        sieve = Sieve(self._without_identical, drops_most=True) if sifts else None
        distincts = [self._distinct(keying.shared_keyer()) for _ in self.stages]
        old, new = in_key_order(self.stages, self.context.rejects, distincts, promised=options.sorted, sieve=sieve)
        operator: Differ | Repeats = differ
        if options.duplicates == "pair":
            operator = self.scope.keep("repeats", Repeats(differ, self.stages, self._records.hashes))
        self.begin()
        await operator.diff(old, new)
        await self.watch_keys.end()
        report_no_matches(self._flags, [schema.name for schema in self.schemas], self.watch_keys.near_misses)

    async def _by_whole_records(self, differ: Differ) -> None:
        search = KeySearch(self.run.budget.memory // 16)
        for side, input in enumerate(self.stages):
            input.intake.keyer = cast(Keyer, WholeKeyer(self._records, side, search))
        old, new = in_key_order(self.stages, self.context.rejects, [None, None], promised=False)
        self.begin()
        await differ.diff(old, new)
        await self.run.compute(partial(self._strays.tell, self.bound.comparer, self.watch_keys.near_misses))
        if all(input.layout for input in self.schemas):
            self.settings.tell_of_no_key(
                [each.name for each in self.schemas], self._flags, await self.run.compute(search.best)
            )

    def findings(self) -> Findings:
        env, report = self.context.env, self._report
        counts = (report.flags, report.changes) if report else (self._flags, self._changes)
        notes = notes_on_inputs(env, self.schemas, self.settings.folding)
        telling = Telling(self.bound, self.schemas, [rejected_of(env, each) for each in self.schemas], self._lister)
        return telling.findings(*counts, self._flags, report, notes)

    def _distinct(self, keyer: Keyer) -> Distinct | None:
        options, context = self.settings, self.context
        matcher = MatchKeyer(keyer, 0, options.sorted, nulls_match=True)
        newest = self.keys["newest"].shared_keyer() if options.newest else None
        return distinct_for(options.duplicates, matcher, context.counts, newest, _REPEAT_REMEDY)

    async def _without_identical(self, old: Batch, new: Batch) -> list[Ints]:
        """Count the keys that each side has once, with plainly the same record. Gives the places of all the others."""

        def identical(start: int, stop: int) -> Ints:
            places = pairs[start:stop]
            return (
                places[comparer.plainly_same(old.rows.take(partners[places]), new.rows.take(places))]
                if stop
                else places
            )

        comparer, (firsts, partners) = self.bound.comparer, await partners_of(self.run, old, new)
        pairs = await self.run.compute(partial(_single_pairs, firsts, partners), 8 * len(new))
        step = min(comparer.most_pairs, max(2 * self.run.budget.block * len(new) // new.nbytes, 1))
        same = np.concatenate(await self.run.compute_spans(identical, len(pairs), step))
        self._flags["identical"] += len(same)
        gone = partners[same], same
        for side, whole in enumerate((old, new)):
            self.watch_keys.see(side, whole.take(gone[side][:KEYS_KEPT]), same[:0])
        return [np.delete(np.arange(len(whole)), places) for whole, places in zip((old, new), gone, strict=True)]

    def _flagger(self) -> Flagger:
        is_guess = not (self._has_surveyed or all(each.complete or each.live for each in self.schema.sources))
        said, tells_changes = self.watch_keys.near_misses.said, self.context.uses().changes
        bound, sparing = self.bound, None
        newest = self.keys["newest"].shared_keyer() if self.settings.newest and self.settings.is_upsert else None
        if bound.lacked or bound.optional or bound.numbered or newest:
            sparing = Sparing(bound.lacked, bound.optional, bound.numbered, newest)
        return Flagger(
            bound.comparer if "key" in self.keys else replace(bound.comparer, names=(), late=None),
            self.settings,
            self.bound.fields,
            self.schema.layout or Layout(),
            self._report,
            said,
            tells_changes,
            is_guess,
            sparing,
            bound.padding,
        )

    async def _survey(self) -> None:
        await self.context.survey()
        self._has_surveyed = True

    def rebind(self, node: BoundNode) -> None:
        """Pairs with the same text have counted as the same, which they may not be in two notations."""
        before = self.bound.comparer
        super().rebind(node)
        for name in self.bound.comparer.names if self._flags["identical"] or self._flags["changed"] else ():
            rule = self.bound.comparer.rule(name)
            two_faced = all(type and type.spelling.example for type in rule.sides.types)
            if (
                two_faced
                and all(before.rule(name).sides.types)
                and before.rule(name).spelt_alike
                and not rule.spelt_alike
            ):
                raise UsageError(
                    f"{shown(name)} proves to be in two notations that read the same text differently, "
                    "and some records have been compared already.",
                    say("Give each input's, as in {--type:{}=decimal(,)}.", name, about=self.schemas[1].name),
                )

    def _count(self, outcome: Outcome) -> None:
        self._flags.update(outcome.flags)
        self._changes.update(outcome.changes)
        if self._report and outcome.seen:
            self._report.add(outcome.seen)
        for name, note in outcome.notes.items():
            self.watch_keys.near_misses.note(name, note)
        for side, (batch, unpaired) in enumerate(outcome.sides):
            self.watch_keys.see(side, batch, unpaired)
            if "key" not in self.keys:
                self._strays.see(side, batch, unpaired)
        check_deletions(self._flags, self.settings.deletion_limit, self.schemas[1].name, at_end=False)


def _single_pairs(firsts: Ints, partners: Ints) -> Ints:
    """The places in NEW of the keys that each side has once, given what `partners_of` gives.

    They come by stretches of OLD that fit the cache, and within each in NEW's order, so neither side is read at random.
    """
    is_single = np.bincount(partners + 1, minlength=len(firsts) + 1) == 1
    is_single[0] = is_single[firsts[firsts != np.arange(len(firsts))] + 1] = False
    pairs = np.flatnonzero(is_single[partners + 1])
    found: Ints = pairs[np.argsort((partners[pairs] >> _STRETCH_BITS).astype(np.uint16), kind="stable")]
    return found
