"""Binding a join: its keys, its times and its columns."""

from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from typing import cast

from streammerge.errors import UsageError
from streammerge.expressions.sources import SIDES
from streammerge.messages import say
from streammerge.operations.columns.assembly import Assembler
from streammerge.operations.columns.specs import is_star, uses_through
from streammerge.operations.inputs.binding_keys import BoundKey, Purpose, bind_key
from streammerge.operations.inputs.binding_times import bind_times, of_milliseconds
from streammerge.operations.inputs.intake import Fitting, Horizon, Intake
from streammerge.operations.join.columns import bind_columns
from streammerge.operations.join.options import JoinOptions
from streammerge.operations.join.terms import Terms
from streammerge.operations.operation import uses_of_keys
from streammerge.operations.step import BoundStep
from streammerge.plan.description import Pace
from streammerge.plan.names import unseen_names
from streammerge.plan.schema import Order, Schema
from streammerge.plan.uses import Uses
from streammerge.records.keys.keyer import Keyer
from streammerge.structs import dataclass


@dataclass(frozen=True)
class BoundJoin(BoundStep):
    terms: Terms
    assembler: Assembler
    in_order: bool  # of its keys, or if it has times, of those
    families: set[bool] = field(default_factory=set)  # which both sides' `TimeKeyer`s share

    @property
    def input_keys(self) -> list[str]:
        return list(self.keys)

    def intake(self, index: int, input: Schema, keyers: Mapping[str, Keyer], horizon: Horizon | None) -> Intake:
        from streammerge.records.keys.matching import MatchKeyer

        in_key_order = self.in_order and "time" not in keyers
        by_key = MatchKeyer(keyers["key"], index, in_key_order, nulls_match=False) if "key" in keyers else None
        if "time" not in keyers:
            return super().intake(index, input, {"key": cast(Keyer, by_key)}, horizon)
        from streammerge.records.keys.time_keys import TimeKeyer

        keyer = TimeKeyer(keyers["time"], by_key, self.in_order, self.families)
        return super().intake(index, input, {"key": keyer}, horizon)


def bind_join(name: str, options: JoinOptions, inputs: Sequence[Schema]) -> BoundJoin:
    terms, (a, b), keys = Terms.of(options), inputs, dict[str, BoundKey]()
    if options.lookup and options.validate.startswith("1") and a.endless:
        raise UsageError(say("{--validate} cannot check an endless A under {--lookup}."), say("Use {--validate:m:1}."))
    if options.refresh and (b.pace > Pace.STORED or any(source.objects for source in b.sources)):
        raise UsageError(say("{--refresh} needs a B that can be read again."), "Give a file or a table.")
    if terms.keys[0] is not None or not options.times:
        purpose: Purpose = "order" if options.sorted and not options.times else "match"
        keys["key"] = bind_key(purpose, terms.keys, inputs, folding=options.folding)
    fitting = Fitting(ordered=options.sorted)
    order: Order = "by key" if options.sorted else "any"
    if options.times:
        keys["time"] = bind_times(options.times, inputs, needs_order=options.in_order and not options.lateness)
        fitting = Fitting(ordered=options.in_order and not options.lateness, slack=0)
        is_live = a.pace > Pace.STORED or b.pace > Pace.STORED
        order = "by pair" if is_live and options.in_order and not options.asof else "any"
    elif options.lookup:
        order = a.order
    layout, assembler, used = bind_columns(terms, a, b)
    warnings = {"columns": "the list of columns is empty, so nothing is written."} if terms.columns == [] else {}
    warnings |= of_milliseconds(keys) if options.within else {}
    unseen = [*(name for key in keys.values() for name in key.unseen), *unseen_names(used, inputs)]
    output, in_order = Schema.after(inputs, name, layout, order), options.in_order if options.times else options.sorted
    return BoundJoin([output], [fitting] * 2, keys, terms, assembler, in_order, warnings=warnings, unseen=unseen)


def uses_of_join(options: JoinOptions, index: int, inputs: Sequence[Schema], wanted: Uses) -> Uses:
    terms, are_objects = Terms.of(options), all(input.objects for input in inputs)
    if are_objects and not (terms.reads_fields or wanted.named or wanted.every_name):
        return Uses()
    used = uses_through(terms.where, terms.columns, wanted, SIDES)
    # B's field is called NAME_b where A has that name too.
    named, values = ({*names, *(name.removesuffix("_b") for name in names)} for names in (used.named, used.values))
    # Which names the two sides share must not depend on who else has looked for them.
    pairs_names = not terms.only_filters and (terms.columns is None or any(map(is_star, terms.columns)))
    every_name = (
        used.every_name or (are_objects and terms.reads_fields) or (pairs_names and inputs[index].pace <= Pace.PIPED)
    )
    keys = uses_of_keys([] if are_objects else [terms.keys[index], options.times and options.times[index]])
    return keys | replace(used, named=frozenset(named), values=frozenset(values), every_name=every_name)
