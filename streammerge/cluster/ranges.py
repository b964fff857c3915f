"""The task that runs an operation on one key range, and writes its part of the output."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from functools import partial
from typing import Any, cast

from streammerge.cluster.pieces import lone_context
from streammerge.cluster.shared import Appender, Ref, Shared
from streammerge.connectors.files.encoded import EncodedSink
from streammerge.connectors.pump import Pump
from streammerge.connectors.sink import OutputContext
from streammerge.formats.options import OutputOptions
from streammerge.formats.output_quoting import OutputQuoting
from streammerge.operations.diff.options import DiffOptions
from streammerge.operations.join.options import JoinOptions
from streammerge.operations.operation import OPERATIONS, OperationOptions
from streammerge.operations.sides.near_misses import NearMisses
from streammerge.operations.step import BoundStep, StepNode
from streammerge.plan.binding import BoundNode
from streammerge.plan.schema import Schema
from streammerge.plan.uses import Uses
from streammerge.records.batch import Batch
from streammerge.runtime.channel import Channel
from streammerge.runtime.counts import Counts
from streammerge.runtime.environment import Environment
from streammerge.runtime.feed import Feed
from streammerge.structs import dataclass


@dataclass(frozen=True)
class PartForm:
    """How the workers encode their parts."""

    format: str
    options: OutputOptions
    name: str = ""  # its extension gives the compression
    unquoted: bool = False  # the first input is


@dataclass(frozen=True)
class Recipe:
    """A step with the schemas of its inputs, so that every range binds it as the client has."""

    operation: str
    options: OperationOptions
    inputs: Sequence[Schema]
    uses: Uses  # of its records
    form: PartForm | None  # None for batches

    @staticmethod
    def of(step: StepNode, inputs: Sequence[Schema], uses: Uses, form: PartForm | None) -> "Recipe":
        options = step.options
        if isinstance(options, DiffOptions):  # this is a check of the whole
            options = replace(options, max_deleted=None)
        if isinstance(options, JoinOptions) and options.step:
            options = replace(options, step=os.path.abspath(options.step))
        return Recipe(step.operation.name, options, inputs, uses, form)


@dataclass
class Part:
    counts: Counts
    file: str
    written: int = 0
    refs: list[Ref] = field(default_factory=list)  # of its bytes or its batches, unless it is a draft
    stored: int = 0
    near_misses: NearMisses = field(default_factory=NearMisses)
    unpaired_keys: Mapping[str, str] = field(default_factory=dict)


async def operate(env: Environment, shared: Shared, recipe_ref: Ref, batches_ref: Ref, drafts: Shared | None) -> Part:
    """With `drafts`, the part is a complete file there. The batches have been through their intakes."""

    async def fill(channel: Channel, refs: Sequence[Ref]) -> None:
        for ref in refs:
            await channel.put(await run.compute(partial(shared.load, ref)))

    recipe: Recipe = shared.load(recipe_ref)
    run, context = env.run, lone_context(env, env.options, recipe.uses)
    feeds = [Feed(schema, run.channel(schema.name)) for schema in recipe.inputs]
    run.budget.add_readers(len(feeds))
    for feed, refs in zip(feeds, shared.load(batches_ref), strict=True):
        run.spawn(fill(feed.channel, refs), feed.channel)
    node = StepNode(operation=OPERATIONS[recipe.operation], options=recipe.options, name=recipe.operation)
    bound = replace(cast(BoundStep, node.bind(recipe.inputs)), staged=False)
    step = node.start(context, BoundNode(recipe.inputs, bound, bound.outputs), feeds)
    (feed,) = step.outputs
    run.begin([feed.channel])
    with (drafts or shared).attempt("part") as file:
        part = Part(context.counts, file.name)
        if form := recipe.form:
            quoting = OutputQuoting(form.options.quote, lambda: form.unquoted)
            sink = _PartSink(
                form.name,
                OutputContext(env, form.name, form.options, quoting=quoting),
                file,
                None if drafts else part.refs,
            )
            await (pump := Pump(feed, sink, form.format)).pump()
            part.written = pump.written
        else:
            while batch := await feed.channel.next():
                part.refs.append(await run.compute(partial(_save, file, batch)))
    if watch := getattr(step, "watch_keys", None):  # of a diff or a join
        part.near_misses = watch.near_misses
    part.stored, part.unpaired_keys = 0 if drafts else file.size, getattr(step, "unpaired_keys", {})
    return part


def _save(file: Appender, batch: Batch) -> Ref:
    return file.add(Batch(batch.rows, batch.origin, changes=batch.changes).compact())


class _PartSink(EncodedSink):
    """The file is closed by whoever opened it, and the client commits."""

    def __init__(self, name: str, context: OutputContext, file: Appender, refs: list[Ref] | None) -> None:
        super().__init__(name, context)
        self._file, self._refs = file, refs

    async def put(self, chunks: Sequence[Any]) -> None:
        if chunks:
            await self.run.compute(partial(self._write, chunks))

    def _write(self, chunks: Sequence[Any]) -> None:
        data = b"".join(chunks)
        self._file.write(data) if self._refs is None else self._refs.append(self._file.add(data))
