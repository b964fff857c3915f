"""The node that compares two sets. It runs the plan of each pair of tables in turn, with all of the run's memory."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from typing import Any

from streammerge.connectors.adapter import uses_of
from streammerge.errors import UsageError, listed, shown, suggest
from streammerge.jobs.sets.pairs import Pair, Pairs
from streammerge.jobs.sets.telling import findings_of
from streammerge.messages import say
from streammerge.operations.diff.options import DiffOptions, SyncOptions
from streammerge.operations.diff.wiring import Diff
from streammerge.operations.operation import key_names
from streammerge.options.changes import FLAGS
from streammerge.plan.binding import BoundNode
from streammerge.plan.description import Description
from streammerge.plan.nodes import Bound, Plan
from streammerge.plan.schema import Schema
from streammerge.plan.uses import Uses
from streammerge.records.batch import Batch
from streammerge.records.origin import InputId, Span
from streammerge.records.rows.table_rows import TableRows
from streammerge.records.schema.layout import Field, Layout, locate, paths_in
from streammerge.records.schema.types import TEXT, Type
from streammerge.report.findings import Findings
from streammerge.runtime.feed import Feed
from streammerge.runtime.nodes import NodeContext, Running, WorkNode
from streammerge.runtime.state import Scope
from streammerge.structs import dataclass
from streammerge.wiring.wiring import Reader, Wiring

log = logging.getLogger("streammerge")
_COUNTS = Layout((Field("table", TEXT, json=True), *(Field(flag, Type("int"), json=True) for flag in FLAGS)))


@dataclass(frozen=True, eq=False, kw_only=True)
class TablesNode(WorkNode):
    """Its outputs are a record for each table if it `gives_counts`, and then those of each pair."""

    is_step = True
    repeatable = False

    name: str
    options: DiffOptions
    pairs: Pairs
    gives_counts: bool

    def bind(self, inputs: Sequence[Schema]) -> Bound:
        """The records of a table are silent until its turn."""
        silent = Description(InputId(-1, self.name))
        counts = Schema(self.name, (replace(silent, silent=False, sampled=1, complete=True),), _COUNTS)
        records = [Schema(output.name, (silent,)) for pair in self.pairs.compared for output in pair.outputs]
        return Bound([counts, *records] if self.gives_counts else records)

    def start(self, context: NodeContext, node: BoundNode, feeds: Sequence[Feed]) -> Running:
        return _Tables(context, self, node.outputs)


class _Tables(Running):
    def __init__(self, context: NodeContext, node: TablesNode, schemas: Sequence[Schema]) -> None:
        self._context, self._run, self._node = context, context.run, node
        self.outputs = [Feed(schema, self._run.channel(schema.name, keyed=False)) for schema in schemas]
        self._flags, self._changes = context.counts.table("flags", FLAGS), context.counts.table("changes")
        self._found: dict[str, Findings] = {}  # by table
        self._layouts: list[Layout] = []  # of the tables, as they were read and as they were compared
        self._run.spawn(self._compare_all(), *(feed.channel for feed in self.outputs))

    async def _compare_all(self) -> None:
        await self._run.begun.wait()
        node, feeds = self._node, iter(self.outputs[self._node.gives_counts :])
        for table, input in node.pairs.lone.items():
            if not (isinstance(node.options, SyncOptions) and input == node.pairs.inputs[1].name):  # it is made
                log.warning("only %s has the table %s.", shown(input, 400), shown(table))
        if hidden := node.pairs.hidden:
            log.warning("%s", say("left out as hidden: {}. To include one, name it in {--tables}.", listed(hidden)))
        for pair in node.pairs.compared:
            own = [next(feeds) for _ in pair.outputs]
            with self._run.budget.lent():
                await self._compare(pair, own)
            for feed in own if pair is not node.pairs.compared[-1] else ():  # the last ends only with the findings
                feed.channel.end()
        self._refuse_unknown_fields()
        if node.gives_counts and (counts := self._counts()):
            rows = TableRows.of_values(
                _COUNTS.names, zip(*(each.values() for each in counts), strict=True), len(counts)
            )
            await self.outputs[0].channel.put(Batch(rows, Span(InputId(-1, node.name), range(1, len(counts) + 1))))

    async def _compare(self, pair: Pair, outputs: Sequence[Feed]) -> None:
        """An output has seen records of other tables already, so no input goes by its sample alone."""
        wiring = Wiring(self._context.env, Plan(tuple(pair.ports)), Scope(), surveys={})
        await wiring.open()
        readers = [partial(uses_of, named=each.settings.format(each.options)) for each in pair.outputs]
        wiring.describe([Reader(each, watched=False) for each in readers] or [Reader(lambda _: Uses(), watched=False)])
        feeds = wiring.start()
        await self._run.gather([_relay(feed, own) for feed, own in zip_longest(feeds, outputs)])
        (diff,) = (each for each in wiring.running() if isinstance(each, Diff))
        self._found[pair.name], counts = diff.findings(), diff.context.counts
        self._flags.update(counts.tables["flags"])
        self._changes.update({f"{pair.name}.{name}": count for name, count in counts.tables["changes"].items()})
        for each in wiring.counts.values():
            self._context.counts.events.update(each.events)
        for input in diff.schemas:
            self._layouts += filter(None, [input.layout, *(source.layout for source in input.sources)])

    def _refuse_unknown_fields(self) -> None:
        """An option for all tables holds for those that have its fields, and so there must be one."""
        options, inputs = self._node.options, [spec.options for spec in self._node.pairs.inputs]
        named = {
            say("{-k}"): key_names(options.key),
            say("{--ignore}"): options.ignore,
            say("{--tolerance}"): options.tolerance,
            say("{--type}"): [name for each in inputs for name in each.types],
            say("{--rename}"): [name for each in inputs for name in each.rename],
        }
        layouts = self._layouts
        for flag, names in named.items():
            for name in (name for name in names if not any(locate(name, layout)[0] for layout in layouts)):
                known = dict.fromkeys(path for layout in layouts for path in paths_in(layout))
                raise UsageError(say("{}: no table has a field {}.", flag, shown(name)), suggest(name, known))

    def _counts(self) -> list[dict[str, Any]]:
        counts = {name: {tile.flag: tile.records for tile in found.tiles} for name, found in self._found.items()}
        return [{"table": name, **{flag: own[flag] for flag in FLAGS}} for name, own in counts.items()]

    def results(self) -> dict[str, Any]:
        return {"tables": self._counts(), "only_in": self._node.pairs.lone}

    def findings(self) -> Findings:
        return findings_of(self._node.pairs, self._found, self._node.options.note)


async def _relay(feed: Feed, output: Feed | None) -> None:
    if output:
        feed.branches.append(output)  # so that it gets each wider schema
        output.widen(feed.schema)
    while batch := await feed.channel.next():
        if output:
            await output.channel.put(batch)
