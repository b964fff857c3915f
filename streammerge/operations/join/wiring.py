"""The wiring of a join."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from streammerge.errors import DataError
from streammerge.kernel.binding import Ints, Mask
from streammerge.messages import say
from streammerge.operations.inputs.binding_times import TOO_FAR
from streammerge.operations.inputs.input import StepInput
from streammerge.operations.inputs.intake import Horizon
from streammerge.operations.join.binding import BoundJoin, bind_join, uses_of_join
from streammerge.operations.join.lookup import LookupJoin, load
from streammerge.operations.join.options import JoinOptions
from streammerge.operations.join.pairs import Pairing
from streammerge.operations.join.refresh import Watch
from streammerge.operations.join.sorted import Side, SortedJoin
from streammerge.operations.merge.duplicates import Distinct
from streammerge.operations.sides.ordering import Sieve, in_key_order, partners_of
from streammerge.operations.step import Step, StepNode
from streammerge.plan.binding import BoundNode
from streammerge.plan.nodes import Node, Plan, Port
from streammerge.plan.schema import Schema
from streammerge.plan.uses import Uses
from streammerge.records.batch import Batch
from streammerge.records.keys.keyer import Keyer
from streammerge.records.origin import BadRecord
from streammerge.runtime.channel import any_news
from streammerge.runtime.counts import Counts
from streammerge.runtime.environment import new_environment
from streammerge.runtime.feed import Feed, hear_from
from streammerge.runtime.rejects import Rejects
from streammerge.runtime.state import Scope
from streammerge.wiring.wiring import Reader, Wiring

if TYPE_CHECKING:
    from streammerge.operations.join.time.wiring import Timing
    from streammerge.operations.sides.near_misses import KeyWatch

log = logging.getLogger("streammerge")

_SAMPLE = 1000  # records
_WORTH_SIFTING = 0.7  # the greatest share of them that have partners, at which to take the others out pays


class Join(Step[JoinOptions, BoundJoin]):
    watch_keys: "KeyWatch | None" = None  # none between Python objects, which do not load Arrow
    unpaired_keys: Mapping[str, str] = {}  # an example from each side, if nothing has paired
    _timing: "Timing | None" = None
    _lookup: LookupJoin | None = None
    _refreshed: Schema | None = None  # of B, if it has been loaded anew

    @classmethod
    def bind(cls, node: StepNode, inputs: Sequence[Schema]) -> BoundJoin:
        return bind_join(node.name, cast(JoinOptions, node.options), inputs)

    @classmethod
    def uses(cls, options: JoinOptions, index: int, inputs: Sequence[Schema], wanted: Uses) -> Uses:
        return uses_of_join(options, index, inputs, wanted)

    def start(self) -> None:
        options = self.settings
        is_watched = options.lookup and (options.refresh or self.schemas[0].endless)
        self._b_watch = Watch(self.context.env, self._b_node, self.schemas[1].name) if is_watched else None
        self.run.budget.add_sorters(2, hold_all=self.settings.needs_all)
        self._unpaired = self.context.counts.table("unpaired", "ab")
        super().start()

    @property
    def _b_node(self) -> Node:
        return (self.node.again or self.node.inputs[1]).node

    async def operate(self) -> None:
        options, terms = self.settings, self.bound.terms
        await self._hear_from_both()
        if terms.columns == []:
            return
        if "key" in self.keys and self.keys["key"].comparisons:
            from streammerge.operations.sides.near_misses import KeyWatch

            self.watch_keys = KeyWatch(self, [self.keyers(input)["key"] for input in self.stages])
        inline = self.schema.objects or terms.calls_functions
        see = self.watch_keys.see if self.watch_keys else lambda *_: None
        pairing = Pairing(
            terms.how, self._assemble, self.channel, self.run, self.context.rejects, inline, self._unpaired, see
        )
        self.scope.keep("pairs", pairing)
        await (self._in_time if options.times else self._look_up if options.lookup else self._merge)(pairing)
        self.check_at_end()
        if self.watch_keys:
            await self.watch_keys.end()
        if not pairing.paired:
            self.unpaired_keys = {
                side: _shown_key(input.intake.keyer, pairing.examples[side])
                for side, input in zip("ab", self.stages, strict=True)
                if side in pairing.examples and input.intake.keyer
            }
            report_no_pairs([schema.name for schema in self.schemas], self.unpaired_keys)

    async def _hear_from_both(self) -> None:
        """How keys match is decided from the first records of both sides, unless one is silent for its idle timeout."""
        if self.settings.lookup:  # B is loaded meanwhile, so that a fault in it shows at once
            return await self.hear()
        while self.settings.idle_timeout and not any(
            feed.channel.ready or feed.schema.has_records for feed in self.inputs
        ):
            await any_news([feed.channel for feed in self.inputs], None)
        return await self.hear(
            self.settings.idle_timeout, records=bool(self.settings.idle_timeout) or not self.schema.objects
        )

    def _assemble(self, *pairs: Any) -> tuple[Batch, list[BadRecord]]:
        return self.bound.assembler(*pairs)

    def horizon(self, feed: Feed) -> Horizon | None:
        if not self.settings.times:
            return super().horizon(feed)
        is_due = self.settings.in_order and feed.schema.from_senders
        return Horizon(self.context.options.max_future, False, lambda: True, TOO_FAR) if is_due else None

    def rebind(self, node: BoundNode) -> None:
        if self._refreshed:
            inputs = node.inputs[0], self._refreshed
            node = replace(node, inputs=inputs, bound=self.bind(self.node, inputs))
        super().rebind(node)

    def _distinct(self, side: int) -> Distinct | None:
        validate, keyer = self.settings.validate, self.stages[side].intake.keyer
        remedy = say("{--validate:{}} allows no repeat there. Correct it, or add a field to the key.", validate)
        return (
            Distinct("error", keyer, remedy, self.context.counts)
            if keyer and validate.split(":")[side] == "1"
            else None
        )

    async def _merge(self, pairing: Pairing) -> None:
        sides = [input.scope.keep("held", Side(input, input.channel)) for input in self.stages]
        operator = self.scope.keep("sorted", SortedJoin(sides[0], sides[1], pairing, self.run))
        sifts = self.watch_keys and pairing.how != "outer"
        sieve = Sieve(partial(self._without_lone, pairing), drops_most=False) if sifts else None
        distincts = [self._distinct(side) for side in (0, 1)]
        channels = in_key_order(self.stages, pairing.rejects, distincts, promised=self.settings.sorted, sieve=sieve)
        for side, channel in zip(sides, channels, strict=True):
            side.channel = channel
        self.begin()
        await operator.join()

    async def _without_lone(self, pairing: Pairing, a: Batch, b: Batch) -> list[Ints]:
        """Count the records that have no partner and are not written. Gives the places of all the others."""
        rests, sides = [np.arange(len(a)), np.arange(len(b))], (a, b)
        if a.keys.first_disorder() is None and b.keys.first_disorder() is None:  # there is no sorting to save
            return rests
        for side, (whole, other) in enumerate([sides, sides[::-1]]):
            if pairing.how in (("left", "anti"), ("right",))[side] or self._distinct(side):
                continue
            sample = whole.take(rests[side][:: len(whole) // _SAMPLE + 1])
            if np.mean(await self._have_partners(sample, other)) > _WORTH_SIFTING:
                continue
            has_partner = await self._have_partners(whole, other)
            if has_partner.any():  # else the operator explains that, by the keys that it sees
                pairing.count_unpaired("ab"[side], whole, np.flatnonzero(~has_partner))
                rests[side] = np.flatnonzero(has_partner)
        return rests

    async def _have_partners(self, some: Batch, others: Batch) -> Mask:
        """The smaller of the two is put in a hash table."""
        if len(others) < len(some):
            return (await partners_of(self.run, others, some))[1] >= 0
        firsts, partners = await partners_of(self.run, some, others)
        is_met = np.zeros(len(some) + 1, np.bool_)
        is_met[partners] = True
        return is_met[firsts]

    async def _in_time(self, pairing: Pairing) -> None:
        from streammerge.operations.join.time.wiring import Timing

        self._timing = Timing(self, pairing)
        self.begin()
        await self._timing.operator.join()

    def holdings(self) -> dict[str, Any]:
        return self._timing.holdings() if self._timing else {} if self._lookup is None else {"held": len(self._lookup)}

    async def _look_up(self, pairing: Pairing) -> None:
        a, b = self.stages
        a.drain()
        b.start()
        table = await load(b.channel, self.run, pairing.rejects, self._distinct(1))
        if table and self.watch_keys:
            self.watch_keys.see(1, table.records, np.empty(0, np.int64))
        self._lookup = self.scope.keep("lookup", LookupJoin(a, table, pairing, self.run, self._distinct(0)))
        del table
        self.begin([a])
        if watch := self._b_watch:
            if (every := self.settings.refresh) and a.channel.live:  # its first record may have been long in coming
                await watch.catch_up(every, self._load_anew)
            self.run.spawn_beside(
                watch.refresh(every, self._load_anew) if every else watch.report_change(), self.channel
            )
        await self._lookup.join()

    async def _load_anew(self) -> Callable[[], None]:
        """In a run of its own, so that its failure is not the job's. It may have no bad record."""
        env, name = self.context.env, self.schemas[1].name
        async with new_environment(
            replace(env.options, rejects=None, temp_dir=env.options.temp_dir or env.folder)
        ) as own:
            uses = self.node.uses(1, self.schemas, self.context.uses())
            wiring = Wiring(own, Plan((Port(self._b_node.copied(resumes=False)),)), Scope(), surveys={})
            await wiring.open()
            wiring.describe([Reader(lambda _: uses)])
            (feed,) = wiring.start()
            own.run.begin([feed.channel])
            await hear_from(own.run, [feed])
            if not feed.schema.layout:
                raise DataError("it is empty, as a failed export leaves it.", "Export it again.", input=name)
            bound = self.bind(self.node, [self.schemas[0], feed.schema])
            before, after = (
                set(each.outputs[0].layout.names if each.outputs[0].layout else ()) for each in (self.bound, bound)
            )
            if self.context.uses().every_name and before != after:
                raise DataError(
                    "its fields have changed, and the output's have not.",
                    say("Choose them with {--column}."),
                    input=name,
                )
            intake = bound.intake(1, feed.schema, {"key": self.keys["key"].keyer(1, bound.keys["key"])}, None)
            context = replace(self.context, env=own, rejects=Rejects(own.rejects, Counts()))
            (b := StepInput(context, feed, Scope(), intake, "", staged=True)).start()
            table = await load(b.channel, own.run, context.rejects, self._distinct(1))
        assert self._lookup is not None
        if len(self._lookup) and not table:
            raise DataError("it has no records, as a failed export leaves it.", "Export it again.", input=name)
        return partial(self._lookup.adopt, table, partial(self._go_on_with, feed.schema))

    def _go_on_with(self, b: Schema) -> None:
        self._refreshed = b
        self.bound = self.bind(self.node, [self.schemas[0], b])


def _shown_key(keyer: Keyer, record: Batch) -> str:
    """In a time join, with its time."""
    return " at ".join(each.show(record.rows, 0) for each in (getattr(keyer, "key", None), keyer) if each)


def report_no_pairs(names: Sequence[str], keys: Mapping[str, str]) -> None:
    """`keys` has an example from each side that is not empty."""
    if keys:
        found = (f"has keys such as {keys[side]}" if side in keys else "is empty" for side in "ab")
        log.warning("no records paired: %s %s, and %s %s.", names[0], next(found), names[1], next(found))
