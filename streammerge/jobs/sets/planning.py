"""Putting one node for all the tables in the place of a diff whose inputs prove to be sets."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import cast

from streammerge.connectors.connector import DeclaredInput, InputSpec, OutputSpec
from streammerge.connectors.files.encoded import writing
from streammerge.errors import UsageError
from streammerge.jobs.sets.listing import TableSet, may_be_a_set, set_of
from streammerge.jobs.sets.node import TablesNode
from streammerge.jobs.sets.pairs import by_table, pairs_of
from streammerge.messages import say
from streammerge.operations.diff.options import DiffOptions, SyncOptions
from streammerge.operations.step import StepNode
from streammerge.options.urls import is_url
from streammerge.plan.nodes import Node, Plan, Port
from streammerge.runtime.environment import Environment
from streammerge.runtime.threads import in_thread

Ends = list[tuple[Port, OutputSpec | None]]  # of a plan. There is no output if its caller reads the records


async def with_sets(env: Environment, ends: Ends, step: StepNode, *, is_checked: bool) -> Ends:
    """A plan that `is_checked` does not run, so all its outputs get the counts."""
    options = cast(DiffOptions, step.options)
    if not (sets := await _sets_of(env, step)):
        options.refuse_unless(False, "two sets of tables: folders, workbooks or databases", "tables", "per_table")
        return ends
    if env.folder or env.options.cluster or any(each.spec.is_live for each in sets):
        problem = say("sets of tables cannot be compared with {--state}, {--follow} or {--cluster}.")
        raise UsageError(problem, "Leave that out, or compare one pair of tables.")
    result = next((node for node in Plan(tuple(port for port, _ in ends)).nodes if _selects(node, step)), step)
    takers = [output for port, output in ends if port.node is result and output and by_table(output)]
    env.inputs.tables |= {table.spec.name: table.name for each in sets for table in each.tables}
    if is_checked:
        _make_folders(env, takers)
        ends, takers = [(port, _unselected(output) if output in takers else output) for port, output in ends], []
    pairs = pairs_of(step, sets[0], sets[1], takers)
    others = [(port, output) for port, output in ends if not any(output is each for each in takers)]
    counts_are_read = any(result in Plan((port,)).nodes for port, _ in others)
    node = TablesNode(
        place=step.place,
        title=step.title,
        outputs=counts_are_read + len(takers) * len(pairs.compared),
        name=step.name,
        options=options,
        pairs=pairs,
        gives_counts=counts_are_read,
    )
    outputs = [output for pair in pairs.compared for output in pair.outputs]
    for path in _paths_of(outputs):
        env.places.reserve(path)
    _make_folders(env, outputs)
    replaced: dict[Node, Node] = {result: node}
    return [
        *((_rewritten(port, replaced), output) for port, output in others),
        *((Port(node, index), _unselected(output)) for index, output in enumerate(outputs, counts_are_read)),
    ]


async def _sets_of(env: Environment, step: StepNode) -> Sequence[TableSet]:
    """None unless both inputs are. A workbook with one sheet is a set only beside another set."""
    own = step.inputs[0].node.inputs if step.operation.ahead else step.inputs
    specs = [spec for spec in map(_spec_behind, own) if spec and may_be_a_set(spec)]
    if len(specs) < 2 and isinstance(step.options, SyncOptions) and (table := _spec_behind(own[0])) in specs:
        from streammerge.connectors.sql.sync import no_table_to_sync

        raise no_table_to_sync(table.name)
    sets = [await in_thread(partial(set_of, spec, env.places)) for spec in specs if len(specs) == 2]
    return [] if all(each.is_workbook and len(each.usual) < 2 for each in sets) else sets


def _spec_behind(port: Port) -> InputSpec | None:
    """If the port has the records of one input, as its own options leave them."""
    node = port.node.inputs[0].node  # which a step with roles has behind an `AsOne`
    node = node.inputs[0].node if node.place[:2] == ("selections", "inputs") else node
    return node.spec if isinstance(node, DeclaredInput) else None


def _selects(node: Node, step: StepNode) -> bool:
    return node.place == ("selections", *step.place) and node.inputs[0].node is step


def _unselected(output: OutputSpec) -> OutputSpec:
    """Its selection is in the plan of its table."""
    return replace(output, options=replace(output.options, where=(), columns=None, drop=()))


def _rewritten(port: Port, replaced: dict[Node, Node]) -> Port:
    if (node := port.node) not in replaced:
        inputs = tuple(_rewritten(each, replaced) for each in node.inputs)
        replaced[node] = node if inputs == node.inputs else replace(node, inputs=inputs)
    return replace(port, node=replaced[node])


def _paths_of(outputs: Sequence[OutputSpec]) -> list[str]:
    return [path for output in outputs if (path := output.settings.path_in(output.folder))]


def _make_folders(env: Environment, outputs: Sequence[OutputSpec]) -> None:
    """They go again if they stay empty."""

    def remove(folder: Path) -> None:
        with suppress(OSError):
            folder.rmdir()

    for path in _paths_of(outputs):
        with writing(path):
            for folder in (
                [] if is_url(path) else reversed([*takewhile(lambda each: not each.exists(), Path(path).parents)])
            ):
                folder.mkdir()
                env.run.cleanup.callback(remove, folder)
