"""The plan of a diff."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from streammerge.errors import DataError, UsageError, shown
from streammerge.operators.diff import Flagger, check_deletions, diff
from streammerge.options.pairing import FLAGS, DiffOptions
from streammerge.plans import sides
from streammerge.plans.inputs import Input
from streammerge.plans.intakes import Intakes, Wants, output_feed
from streammerge.plans.keys import locate
from streammerge.plans.merge import single_feed
from streammerge.records.comparing import Comparer, Form, Rule
from streammerge.records.layout import Field, Layout
from streammerge.records.matching import MatchKeyer
from streammerge.records.types import NUMBERS, TEXT
from streammerge.runtime.feed import Demand, Feed, Plan
from streammerge.runtime.run import Run

_HIDDEN_CHANGES = "\0changes"  # for a table to colour its cells by
_REPEAT_REMEDY = "Add a field to the key, or choose --duplicates first, last or pair."


@dataclass(frozen=True)
class DiffPlan:
    old: Plan
    new: Plan
    options: DiffOptions

    def start(self, run: Run, demand: Demand) -> list[Feed]:
        options = self.options
        demand = replace(demand, streaming=demand.streaming and options.sorted, buffer=options.buffer)
        feed = output_feed(
            run, "diff", [single_feed(run, plan, demand) for plan in (self.old, self.new)], options.buffer
        )
        if not options.sorted:
            sides.refuse_endless(feed.inputs, "diff", "If the inputs are in key order, add --sorted.")
        generated = [(Field(options.changes, TEXT, json=True), "--changes")] if options.changes else []
        generated.append((Field(options.flag_field, TEXT), "--flag-field"))
        wants = Wants("order" if options.sorted else "match", options.key, patience=None, generated=generated)
        intakes = Intakes(run, feed, demand, options, wants)
        feed.held = None
        run.budget.sorters += 2
        run.counters.flags.update(dict.fromkeys(FLAGS, 0))
        run.rejects.limit = run.rejects.limit or 0
        run.spawn(self._operate(run, feed, intakes, demand), feed.channel)
        return [feed]

    async def _operate(self, run: Run, feed: Feed, intakes: Intakes, demand: Demand) -> None:
        options, (old, new) = self.options, intakes.inputs
        intakes.on_start = lambda input: sides.match_by(input, 0, in_order=options.sorted, nulls_match=True)
        await intakes.prepare(fields=True)
        assert feed.layout
        layout, feed.layout = feed.layout, None  # nothing may be written until all has been checked
        self._refuse_empty(new)
        if intakes.keys.columns and isinstance(options.key, tuple):
            sides.refuse_mixed_numbers([(old, options.key), (new, options.key)])
        own = layout.without([options.flag_field, options.changes or options.flag_field])
        changes = options.changes or (_HIDDEN_CHANGES if demand.format.now() == "table" else None)
        flagger = Flagger(_comparer(own, [old, new], options), options, changes)
        channels = []
        for name, input in (("old", old), ("new", new)):
            distinct = None
            if options.duplicates != "pair":
                distinct = sides.distinct_of(run, input, options.duplicates, _REPEAT_REMEDY)
                distinct.keyer = MatchKeyer(intakes.keyer(), 0, options.sorted, nulls_match=True)
            channels.append(sides.in_key_order(run, input, distinct, promised=options.sorted, name=name))
        for channel in channels:
            channel.peers = channels
        run.counters.flags.update(run.ledger.keep("flags", lambda: dict(run.counters.flags)) or {})
        feed.declare(replace(layout, diff_fields=(options.flag_field, changes) if changes else None))
        guard = partial(check_deletions, run, options, new.feed.name)
        await diff(channels[0], channels[1], feed.channel, run, flagger, partial(guard, at_end=False))
        guard(at_end=True)
        intakes.keys.check_at_end()

    def _refuse_empty(self, new: Input) -> None:
        sources = [source for source in new.feed.sources() if source.options]
        blank = all(source.layout is None or (source.options and source.options.names) for source in sources)
        if (
            sources
            and blank
            and new.feed.channel.ended
            and not new.feed.channel.pushed
            and not self.options.allow_empty
        ):
            raise DataError(
                "it is empty, as a failed export leaves it, so every record would count as deleted.",
                "Export it again, or if that is right, use --allow-empty.",
                input=new.feed.name,
            )


def _comparer(layout: Layout, inputs: Sequence[Input], options: DiffOptions) -> Comparer:
    def named(names: Sequence[str], option: str) -> list[str]:
        if not layout.fields or any(input.feed.forgiving for input in inputs):
            return [field.name if (field := layout.find(name)) else name for name in names]
        return [layout.require(name, option).name for name in names]

    found = [locate(part.field, layout) for part in options.key] if isinstance(options.key, tuple) else []
    keys = [field.name for field, path in found if field and not path]
    ignored = named(options.ignore, "--ignore")
    names = layout.without([*keys, *ignored]).names if options.compare is None else named(options.compare, "--compare")
    tolerances = dict(zip(named(list(options.tolerance), "--tolerance"), options.tolerance.values(), strict=True))
    form, rules = _form(inputs), []
    for name in names:
        type = layout.by_name[name].type if name in layout.by_name else None
        by_value = type and (type.basis == "declared" or form == "other")
        rules.append(Rule(name, type if by_value else None, tolerances.pop(name, None)))
        if rules[-1].tolerance is not None and type and type.kind not in (*NUMBERS, "text"):
            raise UsageError(
                f"--tolerance: {shown(name)} is {type}, not a number.", "Compare it exactly, or --ignore it."
            )
    for name in tolerances:
        raise UsageError(f"--tolerance: {shown(name)} is not compared.", "Name a field that is.")
    whole = options.compare is None and not ignored
    return Comparer(rules, form, layout.names, whole, ignored if options.compare is None and layout.open else None)


def _form(inputs: Sequence[Input]) -> Form:
    if all(input.feed.objects for input in inputs):
        return "objects"
    fields = [field for input in inputs for field in input.as_read or ()]
    if all(field.json for field in fields):
        return "json"
    stored = any(field.json or (field.type and field.type.stored is not None) for field in fields)
    return "other" if stored else "text"
