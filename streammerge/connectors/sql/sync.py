"""A sync: the table as an input, a node that holds the source up against it, a diff, and the table as an output."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

from streammerge.connectors.connector import DeclaredInput, InputSpec, OutputSpec, output_spec
from streammerge.connectors.sql.failures import no_column
from streammerge.connectors.sql.respelling import AS_SPELT, BoundFit, Respelling
from streammerge.connectors.sql.settings import SqlInput, SqlOutput
from streammerge.errors import UsageError, shown
from streammerge.formats.options import InputOptions
from streammerge.messages import say
from streammerge.operations.building import operation_on
from streammerge.operations.columns.node import selected
from streammerge.operations.diff import SYNC
from streammerge.operations.diff.options import SyncOptions
from streammerge.options.selection import Selection
from streammerge.options.tables import split_table
from streammerge.options.urls import public
from streammerge.plan.binding import BoundNode
from streammerge.plan.nodes import Port
from streammerge.plan.schema import Schema
from streammerge.records.keys.keyspec import KeyPart
from streammerge.records.schema.layout import Field, Layout, match
from streammerge.records.schema.shape import Shape, Slot
from streammerge.runtime.feed import Feed
from streammerge.runtime.nodes import NodeContext, Running, WorkNode
from streammerge.structs import dataclass


def table_to_sync(path: str, options: SyncOptions, writing: Mapping[str, Any]) -> OutputSpec:
    """For a plan that has the diff with these options already."""
    if not (found := split_table(path) or split_table(f"{path}#")):
        raise no_table_to_sync(public(path))
    output = output_spec({"connector": "sql", "url": found[0], "table": found[1] or "*", "write": "sync"})
    output = output if found[1] else replace(output, name=public(found[0]))
    key = tuple(part.field for part in options.key) if isinstance(options.key, tuple) else ()
    own: dict[str, Any] = {**writing, "key": key, "dry_run": options.dry_run, "has_diff": True}
    return replace(output, settings=replace(output.settings, **own))


def no_table_to_sync(name: str) -> UsageError:
    remedy = "Give the source first, and then a table such as shop.db#orders or postgresql://me@host/shop#orders."
    return UsageError(
        f"{shown(name, 400)} is not a table.", f"{remedy} A whole database takes a folder, a workbook or a database."
    )


def as_it_is(output: OutputSpec, options: InputOptions) -> tuple[InputSpec, OutputSpec]:
    """The table as the diff's OLD, with the source's zone and the filter in these `options`, and as its output."""
    zone, scope = options.timezone, "\n".join(map(str, options.where))
    settings = replace(cast(SqlOutput, output.settings), zone=zone, scope=scope)
    reading = SqlInput(url=settings.url, table=settings.table, synced=settings)
    return InputSpec(output.name, output.connector, reading, options, output.folder), replace(output, settings=settings)


def fed_from(port: Port, output: OutputSpec) -> tuple[Port, OutputSpec]:
    settings = cast(SqlOutput, output.settings)
    return synced(port, output) if settings.write == "sync" and not settings.has_diff else (port, output)


def synced(source: Port, output: OutputSpec, options: SyncOptions | None = None) -> tuple[Port, OutputSpec]:
    """The diff of an output's table and its records. Without `options`, it has those of the output."""
    settings = cast(SqlOutput, output.settings)
    zones = [leaf.spec.options.timezone for leaf in source.node.leaves() if isinstance(leaf, DeclaredInput)]
    scope = options.where if options else ()
    old, output = as_it_is(output, InputOptions(timezone=next(iter(zones), "UTC"), where=scope))
    if options and options.selects:
        source, options = _selected(source, options), replace(options, where=(), columns=None, drop=())
    name = SYNC.name if options else f"sync {output.name}"
    options = options or SyncOptions(
        key=tuple(map(KeyPart, settings.key)) or None,
        only=settings.only or SyncOptions.only,
        compare=settings.compare,
        ignore=settings.ignore,
        newest=settings.newest,
        max_deleted=settings.max_deleted,
    )
    (port,) = operation_on(SYNC, options.without_flag(), [old.port(resumes=False), source], name=name, resumes=False)
    return port, output


def _selected(source: Port, selection: Selection) -> Port:
    """A sync's selection is for its source. An input takes it as its own, so that it can still be a set of tables."""
    has_its_own = source.node.place[:2] == ("selections", "inputs")
    node = source.node.inputs[0].node if has_its_own else source.node
    if not isinstance(node, DeclaredInput) or (has_its_own and (node.spec.options.columns or selection.columns)):
        return selected(source, selection, ("source",))
    own = node.spec.options
    options = replace(own, where=own.where + selection.where, columns=selection.columns, drop=own.drop + selection.drop)
    return Port(replace(node.spec, options=options).port(type(node)).node.copied(limits=source.node.limits))


@dataclass(frozen=True, eq=False, kw_only=True)
class FitsTable(WorkNode):
    """It passes on a table, and a source as the table would spell it. The table's schema gets the key."""

    @property
    def _table(self) -> InputSpec:
        return cast(DeclaredInput, self.inputs[0].node.leaves()[0]).spec

    @property
    def _settings(self) -> SqlOutput:
        return cast(SqlOutput, cast(SqlInput, self._table.settings).synced)

    def bind(self, inputs: Sequence[Schema]) -> BoundFit:
        table, source = inputs
        if not (table.layout or table.silent):  # it is still to be made, so it is no export that has failed
            table = replace(table, sources=())
        if table.silent or source.silent:
            return BoundFit([table, source])
        given = source.layout or table.layout or Layout()
        for field in filter(None, map(given.find, self._settings.period)) if source.layout else ():
            remedy = say("Leave it out with {--drop}, or name the history's own with {--history-fields}.")
            raise UsageError(f"{source.name} has the field {shown(field.name)}, which is for the history.", remedy)
        key, source = self._key(table, given, source.identity), replace(source, identity=())
        if not ((columns := table.layout) and source.layout):
            source = replace(source, layout=source.layout and source.layout.mapped(partial(_as_its_column, key)))
            return BoundFit([replace(table, identity=key), source])
        names = match(given, columns)
        added = given.without(names.values()).names
        for name in () if self._settings.add_columns else added:
            problem = f"{source.name} has the field {shown(name)}, and {table.name} has no such column."
            raise UsageError(problem, no_column(name, columns.names))
        fields = {own: columns.by_name[column] for column, own in names.items()}
        passed_over = [column.name for own, column in fields.items() if column.role == "generated" and own not in key]
        respelt = [own for own, each in fields.items() if each.respelt == "values" or (each.respelt and own in key)]

        def marked(column: Field) -> Field:
            """A long number is text in a table only because it fits no other column."""
            own = given.by_name[names[column.name]].type if column.name in names else None
            is_text = bool(column.type and column.type.is_of_a_table and column.type.kind == "text")
            if is_text and column.type and own and own.family == "date" and names[column.name] not in key:
                column = replace(column, type=column.type.spelt_like(own))  # so that it can be the newest
            elif column.type and column.type.family == "date" and own and own.family == "date":  # as it is written
                column = replace(column, type=column.type.spelt(zone=own.spelling.zone))
            return replace(column, verbatim=is_text and not (own and own.is_long_number))

        table = _with_fields(replace(table, layout=columns.without(passed_over).mapped(marked), identity=key), added)
        instants = [own for own, each in fields.items() if each.type and each.type.measures.zoned]
        given = given.mapped(lambda field: _from_its_midnight(field) if field.name in instants else field)
        of_text = [own for own in key if own in fields and _is_text(fields[own]) and _is_text(given.by_name[own])]
        source = replace(source, layout=(given := given.mapped(partial(_as_its_column, of_text))))
        if respelt:
            layout = given.mapped(lambda f: replace(f, type=AS_SPELT) if f.name in respelt and not f.json else f)
            source = replace(source, layout=layout, shape=None)
        return BoundFit([table, source], key, respelt, {own: column for column, own in names.items()})

    def _key(self, table: Schema, given: Layout, of_source: Sequence[str]) -> tuple[str, ...]:
        """By the source's names. Only a table of a set may have none."""
        settings, primary = self._settings, [field.name for field in table.layout or () if field.role == "key"]
        wanted = settings.shared_key, tuple(primary)
        key: Sequence[str] = settings.key or next((each for each in wanted if each and all(map(given.find, each))), ())
        key = key or settings.spare_key or (() if primary else of_source)
        if not key and (primary or settings.shared_key is None or settings.history):
            lacks = f"the records lack the primary key of {table.name}, which is {', '.join(map(shown, primary))}."
            has_none = f"{table.name} {'has' if table.layout else 'is still to be made, so it has'} no primary key."
            raise UsageError(lacks if primary else has_none, say("Give the key with {-k}."))
        return tuple(field.name if (field := given.find(name)) else name for name in key)

    def start(self, context: NodeContext, node: BoundNode, feeds: Sequence[Feed]) -> Running:
        return Respelling(context, node, feeds, self._table)


def _from_its_midnight(field: Field) -> Field:
    """In a column with a zone, a date is the instant at which its day begins in its own input."""
    if (type := field.type) and type.meant == "date" and type.spelling.mixed:
        return replace(field, type=type.read_as("datetime"))
    return field


def _is_text(field: Field) -> bool:
    return bool(field.type and field.type.kind == "text")


def _as_its_column(key: Sequence[str], field: Field) -> Field:
    """A key tells its records apart as its column does, also on the run that makes that."""
    if field.name not in key or not (type := field.type) or type.spelling.mixed:
        return field
    return replace(field, type=type.read_as("text") if type.kind == "text" else replace(type, by_value=True))


def _with_fields(table: Schema, added: Sequence[str]) -> Schema:
    """With null in the columns that are to be added."""
    if not (added and table.layout):
        return table
    shape = Shape((*(Slot(name, name) for name in table.layout.names), *(Slot(name, None) for name in added)))
    layout = replace(table.layout, fields=(*table.layout, *map(Field, added)))
    return replace(table, layout=layout, shape=table.shape.then(shape) if table.shape else shape)
