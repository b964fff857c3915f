"""The tables of two sets by name, each pair with the plan and the outputs of its own diff."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from streammerge.connectors.connector import InputSpec, OutputSpec
from streammerge.connectors.files.routes import fit_for
from streammerge.connectors.files.settings import FileOutput
from streammerge.describing.input import Input, InputNode, ReadContext
from streammerge.errors import DataError, UsageError, shown, suggest
from streammerge.formats.options import InputOptions, OutputOptions
from streammerge.jobs.sets.listing import Table, TableSet
from streammerge.messages import say
from streammerge.operations.building import operation_on
from streammerge.operations.columns.node import selected
from streammerge.operations.diff.options import DiffOptions, SyncOptions
from streammerge.operations.operation import key_names
from streammerge.operations.step import StepNode
from streammerge.options.declare import declared
from streammerge.options.selection import Selection
from streammerge.plan.description import Description
from streammerge.plan.nodes import Port
from streammerge.records.origin import InputId
from streammerge.report.findings import MOST_RECORDS
from streammerge.structs import dataclass

_MARK = "{table}"
_AS_FAR_AS_THEY_APPLY = frozenset(("key", "ignore", "tolerance", "changes"))  # if they are given for all tables
_ADDED_UP = "where", "drop", "ignore", "tolerance"  # a table's own hold beside those for all tables


@dataclass(frozen=True)
class Pair:
    name: str
    ports: Sequence[Port]  # for each of its outputs, or one if it has none
    outputs: Sequence[OutputSpec]


@dataclass(frozen=True)
class Pairs:
    inputs: Sequence[InputSpec]  # the two sets
    compared: Sequence[Pair]
    lone: Mapping[str, str]  # by table, the only set that has it
    outputs: Sequence[str]  # the names of those that get the records
    hidden: Sequence[str]  # the tables that take no part, as nobody has asked for them
    unchosen: Sequence[str]


def by_table(output: OutputSpec) -> bool:
    """Whether an output takes the records of each table, and not their counts."""
    settings = output.settings
    if isinstance(settings, FileOutput):
        return _MARK in settings.path or settings.format(output.options) == "xlsx"
    return getattr(settings, "has_diff", False) or _MARK in getattr(settings, "table", "")


def pairs_of(step: StepNode, old: TableSet, new: TableSet, takers: Sequence[OutputSpec]) -> Pairs:
    """A sync leaves alone a table that its source lacks."""
    options = cast(DiffOptions, step.options)
    wanted = {name.casefold() for name in options.tables}
    sides = old.by_name(wanted, new), new.by_name(wanted, old)
    names = {key: table.name for side in reversed(sides) for key, table in side.items()}
    for flag, given in ((say("{--tables}"), options.tables), (say("{--table}"), options.per_table)):
        for name in (name for name in given if name.casefold() not in names):
            known = [table.name for table in (*old.tables, *new.tables)] if flag == "--tables" else names.values()
            raise UsageError(say("{}: there is no table {}.", flag, shown(name)), suggest(name, known, "tables"))
    if not sides[1] and not (sides[0] and (wanted or options.allow_empty)):
        remedy = say("Check the path. If it is right, use {--allow-empty}.") if sides[0] else "Check the paths."
        raise DataError("it has no tables.", remedy, input=new.spec.name)
    keys = sorted(sides[1] if isinstance(options, SyncOptions) else names)
    own = {name.casefold(): given for name, given in options.per_table.items()}
    for name in (name for name, given in options.per_table.items() if own[name.casefold()] is not given):
        raise UsageError(say("{--table}: {} is given in two letter cases.", shown(name)), "Spell it one way.")
    options = replace(options, most_listed=min(max(10 * MOST_RECORDS // max(len(keys), 1), 100), MOST_RECORDS))
    maker = _Maker(step, options, (old.spec, new.spec), takers)
    compared = [maker.pair(names[key], [side.get(key) for side in sides], own.get(key, {})) for key in keys]
    lone = {
        names[key]: (old if key in sides[0] else new).spec.name for key in sorted(sides[0].keys() ^ sides[1].keys())
    }
    every = new.tables if isinstance(options, SyncOptions) else (*old.tables, *new.tables)
    others = list({table.name.casefold(): table.name for table in every if table.name.casefold() not in names}.values())
    outputs = [each.name for each in takers if each.keeps_records]
    return Pairs((old.spec, new.spec), compared, lone, outputs, [] if wanted else others, others if wanted else [])


@dataclass(frozen=True)
class _Maker:
    step: StepNode
    options: DiffOptions
    sets: Sequence[InputSpec]
    takers: Sequence[OutputSpec]

    def pair(self, name: str, tables: Sequence[Table | None], given: Mapping[str, Any]) -> Pair:
        """`given` are the options for this table alone."""
        is_sync = isinstance(self.options, SyncOptions)
        of_result = declared(DiffOptions).keys() - (declared(Selection) if is_sync else ())
        changes = {option: value for option, value in given.items() if option in of_result}
        alone = {option for option in changes if not (option in _ADDED_UP and getattr(self.options, option))}
        shared = _AS_FAR_AS_THEY_APPLY - alone
        options = replace(self.options, **_added_to(self.options, changes), shared=shared, per_table={})
        if not self.takers:
            options = replace(options, only=tuple(flag for flag in options.only if flag != "identical"))
        if not (self.takers or options.selects):  # so no flag need take a name that a column may have
            options = replace(options, flag_field=None)
        reading = {option: value for option, value in given.items() if option not in of_result}
        specs = [table and replace(table.spec, options=_overlaid(table.spec.options, reading)) for table in tables]
        outputs = [_output_for(name, each) for each in self.takers]
        if is_sync:
            specs[0], outputs = self._synced(name, options, reading, outputs)
        ports = [
            spec.port(rank=side, resumes=False)
            if spec
            else Port(_Absent(name=f"{self.sets[side].name} (which lacks it)"))
            for side, spec in enumerate(specs)
        ]
        common: dict[str, Any] = {"title": f"table {shown(name)}", "resumes": False}
        (port,) = operation_on(self.step.operation, options, ports, name=name, **common)
        ports = [selected(port, each.options, ("outputs", str(n)), **common) for n, each in enumerate(outputs)] or [
            port
        ]
        return Pair(name, ports, outputs)

    def _synced(
        self, name: str, options: DiffOptions, reading: Mapping[str, Any], outputs: Sequence[OutputSpec]
    ) -> tuple[InputSpec, list[OutputSpec]]:
        """The table, which may still have to be made, as the diff's OLD and as its output."""
        from streammerge.connectors.sql.reader import table_in
        from streammerge.connectors.sql.settings import SqlInput
        from streammerge.connectors.sql.sync import as_it_is

        whole, key = cast(SqlInput, self.sets[0].settings).synced, tuple(key_names(options.key))
        assert whole
        is_shared, table = "key" in options.shared, table_in(self.sets[0], name)
        settings = replace(
            whole,
            table=cast(SqlInput, table.settings).table or name,
            key=() if is_shared else key,
            shared_key=key if is_shared else (),
        )
        own = {option: reading[option] for option in ("where", "timezone") if option in reading}
        output = OutputSpec(table.name, table.connector, settings, OutputOptions(), table.folder)
        table, output = as_it_is(output, replace(table.options, **_added_to(table.options, own)))
        outputs = [output if getattr(each.settings, "has_diff", False) else each for each in outputs]
        return table, outputs


def _overlaid(shared: InputOptions, given: Mapping[str, Any]) -> InputOptions:
    """A field that the shared options name need not be in this table."""
    both = InputOptions(**_added_to(shared, given))
    return replace(shared.overlaid(both, given), layers=(InputOptions(**given),))


def _added_to(shared: object, given: Mapping[str, Any]) -> dict[str, Any]:
    def both(option: str) -> Any:
        for_all = getattr(shared, option)
        return {**for_all, **given[option]} if isinstance(for_all, Mapping) else (*for_all, *given[option])

    return {option: both(option) if option in _ADDED_UP else value for option, value in given.items()}


def _output_for(table: str, output: OutputSpec) -> OutputSpec:
    settings: Any = output.settings
    if not isinstance(settings, FileOutput):
        from streammerge.connectors.sql.settings import table_named

        settings = replace(settings, table=table_named(settings.table, _MARK, table))
    elif _MARK in settings.path:
        settings = replace(settings, path=settings.path.replace(_MARK, fit_for(settings.path, table)))
    else:
        from streammerge.connectors.files.sheets import SHEET, SheetOutput

        return replace(output, connector=SHEET, settings=SheetOutput(path=settings.path_in(output.folder), sheet=table))
    return replace(output, name=settings.default_name, settings=settings)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Absent(InputNode):
    """A table that one set lacks."""

    name: str

    async def open(self, context: ReadContext) -> list[Input]:
        (channel := context.run.channel(self.name)).end()
        return [_Nothing(Description(InputId(-1, self.name, key=("absent",)), silent=False, complete=True), channel)]


class _Nothing(Input):
    is_examined = False
