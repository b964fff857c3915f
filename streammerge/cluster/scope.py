"""What can run on a cluster."""

from typing import cast

from streammerge.connectors.connector import DeclaredInput
from streammerge.connectors.files.settings import FileInput
from streammerge.errors import UsageError
from streammerge.messages import say
from streammerge.operations.building import AsOne
from streammerge.operations.columns.node import SelectNode
from streammerge.operations.diff.options import DiffOptions
from streammerge.operations.join.options import JoinOptions
from streammerge.operations.join.terms import Terms
from streammerge.operations.merge.options import MergeOptions
from streammerge.operations.sort.options import SortOptions
from streammerge.operations.step import StepNode
from streammerge.plan.nodes import Node, Plan
from streammerge.runtime.environment import Environment

_WITHOUT = say("Run it without {--cluster}.")


def checked(plan: Plan, env: Environment) -> StepNode:
    """Gives the plan's one step."""
    step = plan.outputs[0].node
    while isinstance(step, SelectNode):
        step = step.inputs[0].node
    match step if len(plan.outputs) == 1 and not step.title else None:
        case StepNode(options=MergeOptions(chosen="sorted") as options):
            options.refuse_unless(False, say("a run without {--cluster}"), "idle_timeout", "window", "lateness", "late")
            keys, functions = [options.key], False
        case StepNode(options=JoinOptions() as join):
            join.refuse_unless(False, say("a run without {--cluster}"), "lookup", "lateness", "idle_timeout", "late")
            keys, functions = [*Terms.of(join).keys, *(join.times or ())], Terms.of(join).calls_functions
            if join.times and not keys[0]:
                raise UsageError(say("{--cluster} divides a time join by its key, and this has none."), _WITHOUT)
        case StepNode(options=DiffOptions(report=str())):
            raise UsageError(say("{--cluster} cannot write a {--report}."), _WITHOUT)
        case StepNode(options=SortOptions(key=key) | DiffOptions(key=key)):
            keys, functions = [key], False
        case _:
            raise UsageError(
                say("{--cluster} runs only one sort, diff, join or sorted merge, into one output."), _WITHOUT
            )
    if env.folder:
        raise UsageError(
            say("{--cluster} cannot keep state: a run that fails starts again."), "Leave one of the two out."
        )
    files = [each.node.inputs[0].node if isinstance(each.node, AsOne) else each.node for each in step.inputs]
    if any(isinstance(each, SelectNode) for each in files):
        raise UsageError(say("{--cluster} cannot select the records of one input."), "Select from the result instead.")
    if not files or not all(map(_is_whole_file, files)):
        problem = say(
            "{--cluster} reads complete files, not followed or live inputs, tables, Python objects or other operations."
        )
        raise UsageError(problem, _WITHOUT)
    if functions or any(map(callable, keys)):
        raise UsageError("a cluster cannot call Python functions.", "Give keys as fields, and columns as expressions.")
    if not (env.options.temp_dir or (env.options.cluster or "").startswith("local:")):
        raise UsageError(
            say("{--cluster} needs storage that every worker can reach."),
            say("Give a shared folder or a URL with {--temp-dir}."),
        )
    return cast(StepNode, step)


def _is_whole_file(node: Node) -> bool:
    return (
        isinstance(node, DeclaredInput) and isinstance(node.spec.settings, FileInput) and not node.spec.options.follow
    )
