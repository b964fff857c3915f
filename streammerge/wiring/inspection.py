"""The layouts of inputs, side by side."""

from collections.abc import Sequence

from streammerge.plan.nodes import Plan, Port
from streammerge.plan.uses import Uses
from streammerge.records.schema.layout import Field, match, near_matches, union
from streammerge.records.schema.types import SAMPLE_SIZE
from streammerge.runtime.environment import Environment
from streammerge.runtime.state import Scope
from streammerge.structs import dataclass
from streammerge.wiring.wiring import Reader, Wiring


@dataclass(frozen=True)
class Comparison:
    """One field across the inputs that have a layout."""

    field: Field  # as a union would write it
    by_input: Sequence[Field | None]
    near: str | None  # another input's field that nearly has this name

    @property
    def mismatch(self) -> str | None:
        if None in self.by_input:
            return "missing"
        return "type" if len({field.type.kind for field in self.by_input if field and field.type}) > 1 else None


@dataclass(frozen=True)
class Inspection:
    inputs: Sequence[str]
    empty: Sequence[str]  # the inputs that have no layout
    fields: Sequence[Comparison]


async def inspect(env: Environment, ports: Sequence[Port]) -> Inspection:
    wiring = Wiring(env, Plan(tuple(ports)), Scope(), None)
    await wiring.open()
    describing = wiring.describe([Reader(lambda _: Uses(every_name=True, every_type=True))] * len(ports))
    env.run.begin([])
    await describing
    for channel in (each.input.channel for each in wiring.inputs()):
        if channel.error and channel.pushed < SAMPLE_SIZE:  # the types would be those of a part of the sample
            raise channel.error
    inputs = [schema for port in ports for schema in wiring.bound.schemas(port)]
    layouts = [input.layout for input in inputs if input.layout]
    shared = union(layouts)
    found = [match(layout, shared) for layout in layouts]
    partial = [name for name in shared.names if not all(name in names for names in found)]
    fields = [
        Comparison(
            field,
            [
                own.by_name[names[field.name]] if field.name in names else None
                for own, names in zip(layouts, found, strict=True)
            ],
            near_matches([name for name in partial if name != field.name], [field.name]).get(field.name)
            if field.name in partial
            else None,
        )
        for field in shared
    ]
    with_layout, without = ([i.name for i in inputs if bool(i.layout) is has] for has in (True, False))
    return Inspection(with_layout, without, fields)
