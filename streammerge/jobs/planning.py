"""The plan of a job: a node for each of its inputs and steps, however many others read it."""

from collections import Counter
from dataclasses import replace
from typing import Any, Literal

from streammerge.connectors.connector import DeclaredInput
from streammerge.errors import UsageError, shown
from streammerge.jobs.job import Job
from streammerge.jobs.kept_result import kept
from streammerge.operations.building import operation_on
from streammerge.operations.split.options import SplitOptions
from streammerge.plan.nodes import Port
from streammerge.runtime.state import Scope

# In a job that goes on from checkpoints, a lookup's B and all that a sort needs are read anew at each start. So they
# cannot share an input with the steps that resume.
Mode = Literal["flowing", "lookup", "whole"]
_MODES: tuple[Mode, ...] = ("flowing", "lookup", "whole")


def outputs_of(job: Job, state: Scope, kind: type[DeclaredInput] = DeclaredInput) -> list[Port]:
    """What each of the job's outputs reads. Its inputs are nodes of this `kind`."""
    planner, ports = _Planner(job, state, kind), []
    dealt = Counter[int]()  # how many of each split's parts have gone to outputs that name only the split
    for index, output in enumerate(job.outputs):
        node, part = job.tap(output)
        own = planner.ports(node, "flowing")
        if part is None and len(own) > 1:
            part, dealt[node] = dealt[node], dealt[node] + 1
        ports.append(replace(own[part or 0], reader=("outputs", str(index))))
    return ports


class _Planner:
    def __init__(self, job: Job, state: Scope, kind: type[DeclaredInput]) -> None:
        self._job, self._state, self._kind = job, state, kind
        self._made: dict[tuple[int, Mode], list[Port]] = {}

    def ports(self, node: int, mode: Mode) -> list[Port]:
        if (node, mode) not in self._made:
            self._made[node, mode] = self._input(node, mode) if node < len(self._job.inputs) else self._step(node, mode)
        return self._made[node, mode]

    def _input(self, node: int, mode: Mode) -> list[Port]:
        spec = self._job.inputs[node]
        if spec.settings.live and any((node, other) in self._made for other in _MODES):
            raise UsageError(
                f"{shown(spec.name)} can be read only once, but one step needs all of it and another streams it.",
                "Write it to a file first, or split the job in two.",
            )
        has_no_cursor = bool(spec.connector.reader and self._state) and mode == "flowing"
        rank, resumes = len(_MODES) * node + _MODES.index(mode), mode == "flowing" and not has_no_cursor
        port = (spec.unfollowed() if mode == "lookup" else spec).port(self._kind, rank=rank, resumes=resumes)
        if not has_no_cursor:
            return [port]
        return [kept(port, spec.name, self._state, None if spec.options.selects else spec.without_markers)]

    def _options_of(self, node: int) -> Any:
        """A step may read a split's parts one after another, so those that wait must be able to spill."""
        job, options = self._job, self._job.step_at(node).options
        is_read_by_a_step = any(input == node for step in job.steps for input, _ in step.inputs)
        return replace(options, spool=True) if isinstance(options, SplitOptions) and is_read_by_a_step else options

    def _step(self, node: int, mode: Mode) -> list[Port]:
        job, step = self._job, self._job.step_at(node)
        is_kept = bool(self._state) and mode == "flowing" and step.options.needs_all
        inputs, again = [], None
        for index, (input, part) in enumerate(step.inputs):
            own: Mode = "whole" if is_kept else mode
            if step.options.rereads(index):
                own = "lookup" if self._state or job.is_endless else own
                again = _Planner(job, Scope(), self._kind).ports(input, "lookup")[part or 0]
            inputs.append(replace(self.ports(input, own)[part or 0], reader=(mode, step.title, str(index))))
        ports = operation_on(
            step.operation,
            self._options_of(node),
            inputs,
            name=step.title,
            outputs=job.parts_of(node),
            again=again,
            title=step.name and f"step {shown(step.name)}",
            resumes=mode == "flowing" and not is_kept,
        )
        return [kept(ports[0], step.title, self._state)] if is_kept else ports
