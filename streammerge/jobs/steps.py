"""The steps of a job as they are declared, and how they are connected."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from streammerge.errors import UsageError, shown, suggest
from streammerge.operations.operation import Operation, OperationOptions
from streammerge.structs import dataclass


class Tap(NamedTuple):
    """What a step or an output reads."""

    node: int
    part: int | None = None  # of a split, which is named as NAME.0


@dataclass(frozen=True)
class StepSpec:
    """The inputs of a job and then its steps are numbered together, as its *nodes*."""

    operation: Operation
    options: OperationOptions
    inputs: Sequence[Tap]
    name: str = ""  # the one step of a command, or of a job's short form, has none

    @property
    def title(self) -> str:
        return self.name or self.operation.name


def tap_named(name: str, names: Sequence[str]) -> Tap:
    whole, _, part = name.rpartition(".")
    if name not in names and whole in names and part.isdecimal():
        return Tap(names.index(whole), int(part))
    if name not in names:
        raise UsageError(f"there is no input or step named {shown(name, 400)}.", suggest(name, names, "names"))
    return Tap(names.index(name))


def in_order(steps: Sequence[StepSpec], first: int) -> list[int]:
    """Their nodes, each after those that it reads. `first` is the node of the first step."""
    graph = {node: [each.node for each in step.inputs if each.node >= first] for node, step in enumerate(steps, first)}
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        cycle = " -> ".join(shown(steps[node - first].name) for node in error.args[1])
        raise UsageError(f"the steps form a cycle: {cycle}.", "A step cannot read its own result.") from None
