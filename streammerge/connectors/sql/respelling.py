"""Giving a sync's source the spellings of its table, so that a plain diff finds only what the database would."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import cast

import numpy as np

from streammerge.connectors.connector import InputSpec
from streammerge.connectors.sql.fitting import fitted, for_field, given
from streammerge.connectors.sql.judge import Judge
from streammerge.connectors.sql.kinds import database_at
from streammerge.connectors.sql.settings import SqlInput
from streammerge.kernel import json
from streammerge.kernel.texts import Texts
from streammerge.plan.binding import BoundNode
from streammerge.plan.nodes import Bound
from streammerge.records.arrays.strings import as_texts
from streammerge.records.batch import Batch, beside
from streammerge.records.rows.rows import Rows
from streammerge.records.rows.table_rows import TableRows
from streammerge.records.schema.column import Column
from streammerge.records.schema.layout import Layout
from streammerge.records.schema.shape import Shape
from streammerge.records.schema.types import Spelling, Type
from streammerge.runtime.feed import Feed, hear_from
from streammerge.runtime.nodes import NodeContext, Running
from streammerge.runtime.threads import in_thread
from streammerge.structs import dataclass

AS_SPELT = Type("text", Spelling(nulls=()), basis="declared")


@dataclass(frozen=True)
class BoundFit(Bound):
    key: Sequence[str] = ()  # of the source's fields
    respelt: Sequence[str] = ()  # the fields that the database must be asked about
    columns: Mapping[str, str] | None = None  # by field


class Respelling(Running):
    """It connects only if the source has a field that the database must be asked about."""

    def __init__(self, context: NodeContext, node: BoundNode, feeds: Sequence[Feed], table: InputSpec) -> None:
        self._run, self._bound, self._settings = context.run, cast(BoundFit, node.bound), cast(SqlInput, table.settings)
        self._database = database_at(self._settings.url, table.folder, table.name)
        old, source = feeds
        channel = self._run.channel(source.name, source.channel.buffer, live=source.channel.live, keyed=False)
        self.outputs = [Feed(node.outputs[0], old.channel, [old]), Feed(node.outputs[1], channel, [source])]
        self._run.starvation.inputs.add(source.channel)
        self._run.cleanup.callback(self._database.close)
        self._run.spawn(self._pass_on(old, source), channel)

    def rebind(self, node: BoundNode) -> None:
        self._bound = cast(BoundFit, node.bound)

    async def _pass_on(self, old: Feed, source: Feed) -> None:
        await hear_from(self._run, [old, source])
        source.begin_reading()
        while batch := await source.channel.next():
            if self._bound.respelt:
                work = partial(self._respelt, source.in_layout(batch).rows, source.schema.layout or Layout())
                with self._run.busy():
                    batch = Batch(await in_thread(work, self._database.interrupt), batch.origin)
            await self.outputs[1].channel.put(batch)
        self._database.close()

    def _respelt(self, rows: Rows, layout: Layout) -> Rows:
        bound, database = self._bound, self._database
        assert bound.columns and self._settings.table and self._settings.synced
        if database.raw is None:
            database.connect(writes=True)
            database.begin_looking()
            self._table = database.describe(database.locate(self._settings.table)[0])
        has_key = all(name in bound.columns for name in bound.key)
        columns = {
            name: for_field(self._table.by_name[bound.columns[name]], layout.by_name[name].type)
            for name in (*bound.respelt, *(bound.key if has_key else ()))
        }
        ends = [self._table.column_named(name) for name in self._settings.synced.period[1:]]
        keys = [columns[name] for name in bound.key] if has_key else []
        judge = Judge(database, self._table, keys, ends[0].name if ends and ends[0] else None)
        values = {name: as_texts(rows.convert(name, partial(fitted, target=each))) for name, each in columns.items()}
        values |= {name: judge.respelt(each, values[name]) for name, each in columns.items() if each.returns}
        if any(key.loose for key in keys):
            found = judge.rows_of([values[name] for name in bound.key])
            for at, name in enumerate(bound.key):
                own = {index: key[at] for index, key in found.items() if isinstance(key[at], str)}
                values[name] = values[name].patched(np.array(list(own), np.int64), Texts.of(own.values()))
        respelt = {}
        for name in bound.respelt:
            before = as_texts(rows.convert(name, partial(given, target=columns[name])))
            after = before.patched(fits := ~values[name].is_null(), values[name].filter(fits))
            field = layout.by_name[name]
            respelt[name] = (
                Column(_as_json(rows, name, before, after), "json", field.type)
                if field.json
                else Column(after, "text", AS_SPELT)
            )
        rest = rows.shaped(Shape((), extras=True, pad=False, dropped=frozenset(respelt)))
        return beside([rest, TableRows(respelt, len(rows))])


def _as_json(rows: Rows, name: str, before: Texts, after: Texts) -> Texts:
    """A member that is absent stays so."""

    def as_it_is(column: Column) -> Texts:
        return column.raw() if column.form == "json" else column.verbatim().fill_null("null")

    values = as_texts(rows.sparse().convert(name, as_it_is))
    is_respelt = before.differ(after)
    return values.patched(is_respelt, json.strings(after.filter(is_respelt)))
