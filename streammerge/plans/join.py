"""The plan of a join."""

import base64
import logging
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from streammerge.errors import UsageError, shown
from streammerge.expressions.columns import ColumnSpec, parse_column, parse_target
from streammerge.operators.duplicates import Distinct
from streammerge.operators.join import Side, join_sorted
from streammerge.operators.lookup import Table, join_lookup, load
from streammerge.operators.pairs import Pairing
from streammerge.operators.ties import matching
from streammerge.options import values
from streammerge.options.operations import Key
from streammerge.options.pairing import ColumnOption, How, JoinOptions
from streammerge.plans import sides
from streammerge.plans.arrival import describe_all
from streammerge.plans.inputs import Input, check_named_fields
from streammerge.plans.intakes import output_feed
from streammerge.plans.join_columns import Function, JoinColumns, all_fields, chosen_columns
from streammerge.plans.keys import KeyPlan, locate, uses_columns
from streammerge.plans.merge import single_feed
from streammerge.records.keyspec import KeyPart
from streammerge.records.layout import Layout
from streammerge.records.rows import Shape, Slot
from streammerge.records.types import Type
from streammerge.runtime.feed import Demand, Feed, Plan
from streammerge.runtime.run import Run

log = logging.getLogger("streammerge")


@dataclass(frozen=True)
class JoinPlan:
    a: Plan
    b: Plan
    options: JoinOptions

    def start(self, run: Run, demand: Demand) -> list[Feed]:
        options, terms = self.options, Terms.of(self.options)
        whole = replace(demand, streaming=False, buffer=options.buffer)
        streamed = replace(whole, streaming=demand.streaming)
        demands = [streamed if options.sorted or options.lookup else whole, streamed if options.sorted else whole]
        feeds = [single_feed(run, self.a, demands[0])]
        with run.rereading(options.lookup):
            feeds.append(single_feed(run, self.b, demands[1]))
        if not options.sorted:
            remedy = "Stream A past a finite B with --lookup, or use --sorted."
            sides.refuse_endless(feeds[1:] if options.lookup else feeds, "this join", remedy)
        feed = output_feed(run, "join", feeds, options.buffer)
        feed.held = None
        inputs = [Input(run, each, wanted, spool=options.spool) for each, wanted in zip(feeds, demands, strict=True)]
        run.budget.sorters += 2
        run.rejects.limit = run.rejects.limit or 0
        run.counters.unpaired.update(a=0, b=0)
        run.counters.sides |= {each.id.number: side for each, side in zip(feeds, "ab", strict=True) if each.id}
        run.spawn(Join(run, feed, inputs, options, terms).operate(demand), feed.channel)
        return [feed]


@dataclass(frozen=True)
class Terms:
    """The type, keys and columns: as the options give them, or else the step of a plan file."""

    how: How
    keys: tuple[Key | None, Key | None]
    columns: Sequence[ColumnSpec | Function] | None

    @staticmethod
    def of(options: JoinOptions) -> "Terms":
        keys = options.key_a or options.key, options.key_b or options.key
        columns = None if options.columns is None else [_parsed(column) for column in options.columns]
        if not options.step:
            return Terms(options.how or "inner", _alike(*keys), columns)
        from streammerge.expressions.step import read_step

        step = read_step(options.step)
        keys = keys if keys[0] else (values.KEY.read(step.key_a), values.KEY.read(step.key_b))
        return Terms(options.how or step.how, _alike(*keys), step.columns if columns is None else columns)


def _parsed(column: ColumnOption) -> ColumnSpec | Function:
    if isinstance(column, str):
        return parse_column(column)
    target, value = column
    return (target, value) if callable(value) else ColumnSpec(*parse_target(target), value)


def _alike(a: Key | None, b: Key | None) -> tuple[Key | None, Key | None]:
    """What one side's key says of type, direction or case holds for both."""
    if not (isinstance(a, tuple) and isinstance(b, tuple)):
        return a, b
    if len(a) != len(b):
        raise UsageError("the two keys have different numbers of fields.", "Give each side's in the same order.")
    pairs = []
    for x, y in zip(a, b, strict=True):
        lead = x if x.descending or not x.nulls_first else y
        alike = replace(lead, ignore_case=x.ignore_case or y.ignore_case)
        pairs.append(
            [replace(alike, field=own.field, type=own.type or _kind_of(other)) for own, other in ((x, y), (y, x))]
        )
    return tuple(pair[0] for pair in pairs), tuple(pair[1] for pair in pairs)


def _kind_of(part: KeyPart) -> Type | None:
    return part.type and replace(part.type, format=None)


@dataclass
class Join:
    run: Run
    feed: Feed
    inputs: Sequence[Input]
    options: JoinOptions
    terms: Terms

    async def operate(self, demand: Demand) -> None:
        run, (a, b) = self.run, self.inputs
        columns = all(uses_columns(key, self.feed.inputs) for key in self.terms.keys)
        header = await demand.header()
        for input in self.inputs:
            input.add_stage()
        if header or self._needs_layouts():
            await describe_all(run, self.inputs, whole=header or self.terms.columns is not None)
            check_named_fields(self.inputs)
        keys = self._bind_keys(columns)
        output = self._columns(header)
        if self.terms.columns == []:
            log.warning("the list of columns is empty, so nothing is written.")
            return
        inline = self.feed.objects or any(isinstance(column, tuple) for column in self.terms.columns or ())
        pairing = Pairing(self.terms.how, output, self.feed.channel, run, inline)
        if output.layout:
            self.feed.declare(output.layout)
        await (self._look_up(pairing) if self.options.lookup else self._merge(pairing))
        keys.check_at_end()
        if not pairing.paired and len(pairing.examples) == 2:
            keyers = {side: input.intake.keyer for side, input in zip("ab", self.inputs, strict=True)}
            keys_shown = [keyer.show(pairing.examples[side].rows, 0) for side, keyer in keyers.items() if keyer]
            log.warning(
                "no records paired: %s has keys such as %s, and %s such as %s.",
                *(a.feed.name, keys_shown[0], b.feed.name, keys_shown[1]),
            )

    def _needs_layouts(self) -> bool:
        if not self.feed.objects:
            return True
        if self.terms.columns is None:
            return self.terms.how not in ("semi", "anti")
        return any(isinstance(column, ColumnSpec) for column in self.terms.columns)

    def _bind_keys(self, columns: bool) -> KeyPlan:
        keys = KeyPlan(self.run, "order" if self.options.sorted else "match", columns=columns)
        pairs = list(zip(self.inputs, self.terms.keys, strict=True))
        keys.settle(pairs)
        if columns:
            sides.refuse_mixed_numbers([(input, key) for input, key in pairs if isinstance(key, tuple)])
        for side, (input, key) in enumerate(pairs):
            input.intake.keyer = keys.keyer(key, input.layout, input)
            sides.match_by(input, side, in_order=self.options.sorted, nulls_match=False)
        return keys

    def _columns(self, header: bool) -> JoinColumns:
        terms, objects = self.terms, (self.inputs[0].feed.objects, self.inputs[1].feed.objects)
        a, b = (input.layout or Layout() for input in self.inputs)
        if terms.columns is not None:
            for input, side in zip(self.inputs, ("in_a", "in_b"), strict=True):
                if any(
                    isinstance(c, ColumnSpec) and c.expression.replace(" ", "").lower() == f"{side}.*"
                    for c in terms.columns
                ):
                    input.close_layout("Name the columns one by one, or declare every field with --names.")
            return JoinColumns(*chosen_columns(terms.columns, a, b), objects)
        alone = terms.how in ("semi", "anti")
        for input in self.inputs[: 1 if alone else 2] if header else ():
            input.close_layout()
        if alone:
            shape = (
                None if objects[0] and not header else Shape(tuple(Slot(f.name, f.name, f.type) for f in a), not header)
            )
            return JoinColumns(a if shape else None, [lambda a, b: a.rows(shape)], objects)
        names = []
        if isinstance(terms.keys[0], tuple) and isinstance(terms.keys[1], tuple):
            found = [(locate(x.field, a), locate(y.field, b)) for x, y in zip(*terms.keys, strict=True)]  # type: ignore[arg-type]
            names = [(x.name, y.name) for (x, in_x), (y, in_y) in found if x and y and not (in_x or in_y)]
        return JoinColumns(*all_fields(a, b, names, extras=not header), objects)

    def _distinct(self, side: int) -> Distinct | None:
        if self.options.validate.split(":")[side] != "1":
            return None
        remedy = f"--validate {self.options.validate} allows no repeat there. Correct it, or add a field to the key."
        return sides.distinct_of(self.run, self.inputs[side], "error", remedy)

    async def _merge(self, pairing: Pairing) -> None:
        both = []
        for index, (name, input) in enumerate(zip("ab", self.inputs, strict=True)):
            both.append(side := Side(input.channel))
            if held := self.run.ledger.keep(f"held {name}", lambda side=side: side.held):  # type: ignore[misc]
                side.held = matching(input.revive(held))
            side.channel = sides.in_key_order(
                self.run, input, self._distinct(index), promised=self.options.sorted, name=name
            )
            input.start()
        for side in both:
            side.channel.peers = [each.channel for each in both]
        await join_sorted(both[0], both[1], pairing, self.run)

    async def _look_up(self, pairing: Pairing) -> None:
        run, (a, b) = self.run, self.inputs
        a.drains = True
        for input in self.inputs:
            input.channel.peers = [a.channel, b.channel]
            input.start()
        table = await load(b.channel, run, self._distinct(1))
        if table and self.terms.how in ("right", "outer"):
            _remember_matches(run, table, b.feed.name)
        channel = a.channel
        if distinct := self._distinct(0):
            if a.feed.endless:
                raise UsageError("--validate cannot check an endless A under --lookup.", "Use --validate m:1.")
            channel = sides.checked_for_repeats(run, a, distinct)
        await join_lookup(channel, table, pairing, run)


def _remember_matches(run: Run, table: Table, name: str) -> None:
    def state() -> str:
        return base64.b64encode(zlib.compress(table.matched.astype("<i8").tobytes(), 1)).decode()

    if saved := run.ledger.keep("matched", state):
        matched = np.frombuffer(zlib.decompress(base64.b64decode(saved)), "<i8")
        if len(matched) != len(table.matched):
            raise UsageError(
                f"{shown(name)} has changed since the job's last checkpoint.", "Restore it, or use a new state."
            )
        table.matched[:] = matched
