"""The wiring of a diff."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from streammerge.errors import DataError, UsageError, shown
from streammerge.kernel.binding import Ints
from streammerge.messages import say
from streammerge.operations.diff.comparing import Comparer
from streammerge.operations.diff.flagging import Flagger, Outcome, check_deletions, diff, report_no_matches
from streammerge.operations.diff.options import DiffOptions
from streammerge.operations.diff.planning import comparer_for, key_fields
from streammerge.operations.diff.report import Report
from streammerge.operations.diff.sparing import Sparing
from streammerge.operations.inputs.alignment import align, declared_among
from streammerge.operations.inputs.binding_keys import Purpose, bind_key, bind_newest
from streammerge.operations.inputs.intake import Horizon, Intake
from streammerge.operations.merge.duplicates import Distinct, distinct_for
from streammerge.operations.sides.near_misses import KEYS_KEPT, KeyWatch
from streammerge.operations.sides.ordering import Sieve, in_key_order, partners_of
from streammerge.operations.step import BoundStep, Step, StepNode
from streammerge.options.changes import FLAGS
from streammerge.plan.binding import BoundNode
from streammerge.plan.names import unseen_names
from streammerge.plan.schema import Schema
from streammerge.records.batch import Batch
from streammerge.records.keys.keyer import Keyer
from streammerge.records.keys.keyspec import KeyPart
from streammerge.records.keys.matching import MatchKeyer
from streammerge.records.schema.diff_fields import DiffFields
from streammerge.records.schema.layout import Layout, match
from streammerge.records.schema.shape import Shape
from streammerge.runtime.counts import Document
from streammerge.structs import dataclass

_STRETCH_BITS = 17
_REPEAT_REMEDY = say("Add a field to the key, or choose {--duplicates:first|last|pair}, or {--newest:FIELD}.")


@dataclass(frozen=True)
class BoundDiff(BoundStep):
    comparer: Comparer
    fields: DiffFields
    in_order: bool
    lacked: Collection[str]  # by NEW
    optional: Collection[str]  # the fields that a record of an upsert may lack
    numbered: Collection[str]
    padding: Shape | None

    def intake(self, index: int, input: Schema, keyers: Mapping[str, Keyer], horizon: Horizon | None) -> Intake:
        keyer = MatchKeyer(keyers["key"], 0, self.in_order, nulls_match=True)
        return super().intake(index, input, {"key": keyer}, horizon)


class Diff(Step[DiffOptions, BoundDiff]):
    @classmethod
    def bind(cls, node: StepNode, inputs: Sequence[Schema]) -> BoundDiff:
        options = cast(DiffOptions, node.options)
        if not options.key and inputs[0].identity is not None:
            options = replace(options, key=tuple(map(KeyPart, inputs[0].identity)))
        _refuse_failed_export(options, inputs[1], "deleted")
        _refuse_failed_export(options, inputs[0], "new")
        aligned = align(options, inputs, needs_fields=True)
        own = replace(aligned.combined, ragged=options.layout == "keep")
        purpose: Purpose = "order" if options.sorted else "match"
        keys = {"key": bind_key(purpose, [options.key] * 2, inputs, folding=options.folding, layout=own)}
        if options.newest:
            keys["newest"] = bind_newest(options.newest, inputs, own)
        whole_keys = key_fields(options, own)
        key_names = tuple(filter(None, whole_keys)) if all(whole_keys) else ()
        fields = DiffFields(tuple(own.names), key_names, options.flag_field, is_limited=bool(options.deletion_limit))
        new, others = inputs[1].layout or Layout(), own.without(key_names)
        filled = {field.name for name in options.defaults if (field := own.find(name))}
        lacked = [] if options.missing != "null" else others.without([*match(new, own), *filled]).names
        may_lack = new.open or inputs[1].objects or any(field.json for field in new)
        optional = others.names if options.is_upsert and may_lack else lacked if new.open else []
        fittings, padding = list(aligned.fittings), None
        if inputs[1].objects and (shape := fittings[1].shape) and shape.padded:
            fittings[1] = replace(fittings[1], shape=shape.sparse)
            padding = replace(
                shape, slots=tuple(replace(slot, source=slot.name) for slot in shape.slots), dropped=frozenset()
            )
        layout = replace(
            aligned.layout or Layout(tuple(field for field, _ in options.generated), open=True), diff=fields
        )
        named = [*(options.compare or ()), *options.ignore, *options.tolerance]
        comparer = comparer_for(own, inputs, options)
        return BoundDiff(
            [Schema.after(inputs, node.name, layout, "by key" if options.sorted else "any")],
            [
                replace(each, ordered=options.sorted, declared=declared_among(comparer.names, input, own))
                for each, input in zip(fittings, inputs, strict=True)
            ],
            keys,
            comparer,
            fields,
            options.sorted,
            lacked,
            optional,
            list(match(Layout(tuple(field for field in inputs[0].layout or () if field.numbered)), others)),
            padding,
            warnings=aligned.warnings,
            unseen=[*(name for key in keys.values() for name in key.unseen), *unseen_names(named, inputs)],
        )

    def start(self) -> None:
        self.run.budget.add_sorters(2, hold_all=self.settings.needs_all)
        self._flags, self._changes = self.context.counts.table("flags", FLAGS), self.context.counts.table("changes")
        self._report, self._has_surveyed = None, False
        if self.settings.report:
            names = [schema.name for schema in self.schemas]
            self._report = self.scope.keep("report", Report(names, self._flags, self._changes, self.settings.note))
        super().start()

    def documents(self) -> list[tuple[str, Document]]:
        return [(self.settings.report, self._report.page)] if self.settings.report and self._report else []

    async def operate(self) -> None:
        options = self.settings
        await self.hear(records=not self.schema.objects)
        if self._report:
            self._report.keys, self._report.names = self.bound.fields.keys, self.bound.fields.fields
        keying = self.keys["key"]
        self.watch_keys = KeyWatch(self, [keying.shared_keyer()] * 2)
        sifts = "identical" not in options.only and keying.comparisons
        sieve = Sieve(self._without_identical, drops_most=True) if sifts else None
        distincts = [self._distinct(keying.shared_keyer()) for _ in self.stages]
        old, new = in_key_order(self.stages, self.context.rejects, distincts, promised=options.sorted, sieve=sieve)
        self.begin()
        await diff(old, new, self.channel, self.run, self._flagger, self._survey, self._count)
        await self.watch_keys.end()
        names = [schema.name for schema in self.schemas]
        report_no_matches(self._flags, names, self.watch_keys.near_misses)
        check_deletions(self._flags, options.deletion_limit, names[1], at_end=True)
        self.check_at_end()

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
            self.bound.comparer,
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
        if self._report and outcome.examples:
            self._report.add(outcome.examples)
        for name, note in outcome.notes.items():
            self.watch_keys.near_misses.note(name, note)
        for side, (batch, unpaired) in enumerate(outcome.sides):
            self.watch_keys.see(side, batch, unpaired)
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


def _refuse_failed_export(options: DiffOptions, input: Schema, flag: str) -> None:
    if input.sources and all(source.is_failed_export for source in input.sources) and not options.allow_empty:
        raise DataError(
            f"it is empty, as a failed export leaves it, so every record would count as {flag}.",
            say("Export it again, or if that is right, use {--allow-empty}."),
            input=input.name,
        )
