"""Binding a diff: its key, its fields, and how those are compared."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from streammerge.errors import DataError, UsageError, shown
from streammerge.messages import say
from streammerge.operations.diff.comparing import Comparer
from streammerge.operations.diff.options import DiffOptions, SyncOptions
from streammerge.operations.diff.planning import comparer_for, key_fields
from streammerge.operations.inputs.alignment import align, declared_among
from streammerge.operations.inputs.binding_keys import Purpose, bind_key, bind_newest
from streammerge.operations.inputs.intake import Horizon, Intake
from streammerge.operations.inputs.whole import Parts, bind_whole
from streammerge.operations.operation import key_names
from streammerge.operations.sides.fields import refuse_failed_export
from streammerge.operations.step import BoundStep
from streammerge.plan.names import unseen_names
from streammerge.plan.schema import Schema
from streammerge.records.keys.keyer import Keyer
from streammerge.records.keys.keyspec import KeyPart
from streammerge.records.keys.matching import MatchKeyer
from streammerge.records.schema.diff_fields import DiffFields
from streammerge.records.schema.layout import Layout, locate, match
from streammerge.records.schema.shape import Shape
from streammerge.structs import dataclass


@dataclass(frozen=True)
class BoundDiff(BoundStep):
    options: DiffOptions  # as they apply to these inputs
    comparer: Comparer
    wholes: Sequence[Parts]  # of each side, if whole records have to be told apart
    fields: DiffFields
    lacked: Collection[str]  # by NEW
    optional: Collection[str]  # the fields that a record of an upsert may lack
    numbered: Collection[str]
    padding: Shape | None

    def intake(self, index: int, input: Schema, keyers: Mapping[str, Keyer], horizon: Horizon | None) -> Intake:
        by_key = {name: MatchKeyer(each, 0, self.options.sorted, nulls_match=True) for name, each in keyers.items()}
        return super().intake(index, input, by_key, horizon)


def bind_diff(name: str, options: DiffOptions, inputs: Sequence[Schema]) -> BoundDiff:
    options = _as_they_apply(options, inputs)
    if not options.allow_empty:
        refuse_failed_export(inputs[1], "deleted")
        refuse_failed_export(inputs[0], "new")
        if isinstance(options, SyncOptions) and "deleted" in options.only and inputs[0].layout:
            _refuse_empty_files(inputs[1])
    aligned = align(options, inputs, needs_fields=True)
    own = replace(aligned.combined, ragged=options.layout == "keep")
    purpose: Purpose = "order" if options.sorted else "match"
    keys = {}
    if options.key:
        keys["key"] = bind_key(purpose, [options.key] * 2, inputs, folding=options.folding, layout=own)
    if options.newest:
        keys["newest"] = bind_newest(options.newest, inputs, own)
    whole_keys = key_fields(options, own)
    whole_names = tuple(filter(None, whole_keys)) if all(whole_keys) else ()
    fields = DiffFields(
        tuple(own.names), whole_names, options.flag_field, bool(options.deletion_limit), not options.key
    )
    new, others = inputs[1].layout or Layout(), own.without(whole_names)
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
    layout = replace(aligned.layout or Layout(tuple(field for field, _ in options.generated), open=True), diff=fields)
    named = [*(options.compare or ()), *options.ignore, *options.tolerance]
    comparer = comparer_for(own, inputs, options)
    if not (options.key or any(input.silent for input in inputs)):
        _refuse_without_key(options, comparer)
    wholes = bind_whole(inputs, own, options.folding) if options.duplicates == "pair" or not options.key else {}
    return BoundDiff(
        [Schema.after(inputs, name, layout, "by key" if options.sorted else "any")],
        [
            replace(each, ordered=options.sorted, declared=declared_among(comparer.names, input, own))
            for each, input in zip(fittings, inputs, strict=True)
        ],
        keys,
        options,
        comparer,
        [wholes[input.key] for input in inputs if wholes],
        fields,
        lacked,
        optional,
        list(match(Layout(tuple(field for field in inputs[0].layout or () if field.numbered)), others)),
        padding,
        warnings=aligned.warnings,
        unseen=[*(name for key in keys.values() for name in key.unseen), *unseen_names(named, inputs)],
    )


def _refuse_empty_files(source: Schema) -> None:
    """The rows that one of them had would be deleted."""
    for file in (each for each in source.sources if each.is_failed_export):
        raise DataError(
            "it is empty, as a failed export leaves it, so the rows that it had would be deleted.",
            say("Export it again. If it is meant to be empty, give it a header or [], or use {--allow-empty}."),
            input=file.id.name,
        )


def _as_they_apply(options: DiffOptions, inputs: Sequence[Schema]) -> DiffOptions:
    """Without a key of its own, a diff takes the primary key of either side, if the other has its fields."""

    def are_everywhere(names: Iterable[str]) -> bool:
        return all(locate(name, input.layout)[0] for input in inputs if input.layout for name in names)

    def known(names: Iterable[str]) -> list[str]:
        return [name for name in names if any(locate(name, input.layout)[0] for input in inputs if input.layout)]

    if "key" in options.shared and not are_everywhere(key_names(options.key)):
        options = replace(options, key=None)
    if "ignore" in options.shared:
        options = replace(options, ignore=tuple(known(options.ignore)))
    if "tolerance" in options.shared:
        options = replace(options, tolerance={name: options.tolerance[name] for name in known(options.tolerance)})
    primary = next((each.identity for each in inputs if each.identity and are_everywhere(each.identity)), ())
    return options if options.key or not primary else replace(options, key=tuple(map(KeyPart, primary)))


def _refuse_without_key(options: DiffOptions, comparer: Comparer) -> None:
    needs = say("a key, such as {-k:id}")
    options.refuse_unless(False, needs, "sorted", "tolerance", "newest")
    options.refuse_unless("changes" in options.shared, needs, "changes")
    options.refuse_unless(options.duplicates == "pair", needs, "duplicates")
    for path in (*comparer.chosen.compared, *comparer.chosen.ignored):
        if path.steps:
            problem = f"without a key, a diff compares whole fields, and {shown(path)} is a member of one."
            raise UsageError(problem, say("Give {-k}, or leave the member out of each input with {--drop}."))
