"""Starting a job's inputs and steps, each once, however many others read it.

What each reader requires is first passed upstream from the outputs. Then the nodes are started from the inputs down,
and one that has several readers gives each a branch.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from streammerge.errors import UsageError, shown
from streammerge.jobs.job import Job
from streammerge.jobs.kept_result import KeptResult
from streammerge.operations.step import StepPlan
from streammerge.runtime.blame import working_for
from streammerge.runtime.branches import branches
from streammerge.runtime.feed import Feed, Plan, Requirements, Started
from streammerge.runtime.run import Run
from streammerge.runtime.state import PartName, Scope
from streammerge.structs import dataclass

# In a job that goes on from checkpoints, a lookup's B and all that a sort needs are read anew at each start. So they
# cannot share an input with the steps that resume.
Mode = Literal["flowing", "lookup", "whole"]
_MODES: tuple[Mode, ...] = ("flowing", "lookup", "whole")


class _Reader(NamedTuple):
    name: PartName
    needs: Requirements
    outputs: frozenset[int]  # that its records go to


def plan_of(job: Job) -> Plan:
    """Its feeds are those of the job's outputs, in order. A cluster looks into the plan, so it gets a plain one."""
    step = job.steps[0]
    if job.run.cluster and job.is_short and len(job.outputs) == 1:
        return StepPlan(step.operation, step.options, [input.plan() for input in job.inputs])
    return _JobPlan(job)


@dataclass(frozen=True)
class _JobPlan:
    job: Job

    async def start(self, run: Run, requirements: Requirements) -> list[Feed]:
        return await _Wiring(self.job, run, requirements).start()


class _Wiring:
    def __init__(self, job: Job, run: Run, requirements: Requirements) -> None:
        assert requirements.for_outputs
        self._job, self._run, self._state, self._for_outputs = job, run, requirements.state, requirements.for_outputs
        self._readers = defaultdict[tuple[int, Mode], list[_Reader]](list)
        self._feeds: dict[PartName, Sequence[Feed]] = {}  # by their reader
        self._taps = defaultdict[int, list[int]](list)  # the outputs of each node
        for index, output in enumerate(job.outputs):
            self._taps[job.tap(output)].append(index)

    async def start(self) -> list[Feed]:
        job, groups = self._job, []
        for node, outputs in self._taps.items():
            for group in [outputs] if job.step_at(node).operation.several_outputs else ([each] for each in outputs):
                groups.append(name := ("outputs", str(group[0])))
                self._readers[node, "flowing"].append(_Reader(name, self._for_outputs(group), frozenset(group)))
        for node in reversed(job.order):
            for mode in [mode for mode in _MODES if self._readers[node, mode]]:
                self._ask_of_inputs(node, mode)
        for node in (*range(len(job.inputs)), *job.order):
            for mode in [mode for mode in _MODES if self._readers[node, mode]]:
                start = self._start_input if node < len(job.inputs) else self._start_step
                self._share(node, mode, await start(node, mode))
        return [feed for name in groups for feed in self._feeds[name]]

    def _needs(self, node: int, mode: Mode) -> Requirements:
        """What all of a node's readers need of it."""
        first, *others = readers = self._readers[node, mode]
        if not others:
            return first.needs
        every = [reader.needs for reader in readers]
        timeouts = [each.idle_timeout for each in every if each.idle_timeout]
        return replace(
            self._for_outputs(sorted(frozenset().union(*(reader.outputs for reader in readers)))),
            options=next((each.options for each in every if each.options.max_rejects == 0), first.needs.options),
            state=first.needs.state,
            streaming=any(each.streaming for each in every),
            waits=all(each.waits for each in every),
            idle_timeout=min(timeouts, default=None),
            computes=any(each.computes for each in every),
            computed=frozenset().union(*(each.computed for each in every)),
            picks=all(each.picks for each in every),
            by_step=any(each.by_step for each in every),
            passed_on=any(each.passed_on for each in every),
            direct=all(each.direct for each in every),
        )

    def _kept(self, node: int, mode: Mode) -> Scope:
        """Where the result of a step that needs all its input is kept, if it is."""
        step = self._job.step_at(node)
        return self._state.under("results", step.title) if mode == "flowing" and step.options.needs_all else Scope()

    def _plan(self, node: int, mode: Mode, inputs: Sequence[Plan] = ()) -> tuple[StepPlan, Requirements]:
        step, needs = self._job.step_at(node), self._needs(node, mode)
        plan = StepPlan(step.operation, step.options, inputs, len(self._taps[node]) or 1, step.name)
        for index, input in enumerate(step.inputs):
            plan = replace(plan, again=self._alone(input)) if step.options.rereads(index) else plan
        return plan, replace(needs, state=Scope(), direct=False) if self._kept(node, mode) else needs

    def _alone(self, node: int) -> Plan:
        """The plan of a node that shares nothing, and ends."""
        if node < len(self._job.inputs):
            return self._job.inputs[node].unfollowed().plan()
        step = self._job.step_at(node)
        return StepPlan(step.operation, step.options, list(map(self._alone, step.inputs)), name=step.name)

    def _ask_of_inputs(self, node: int, mode: Mode) -> None:
        if (kept := self._kept(node, mode)).saved("result"):
            return
        job, step, (plan, needs) = self._job, self._job.step_at(node), self._plan(node, mode)
        outputs = frozenset().union(*(reader.outputs for reader in self._readers[node, mode]))
        for index, input in enumerate(step.inputs):
            is_apart = step.options.rereads(index) and (self._state or job.is_endless)
            own: Mode = "lookup" if is_apart else "whole" if kept else mode
            self._readers[input, own].append(_Reader((mode, step.title, str(index)), plan.needs(index, needs), outputs))

    async def _start_input(self, node: int, mode: Mode) -> list[Feed]:
        spec = self._job.inputs[node]
        if spec.settings.live and sum(bool(self._readers[node, each]) for each in _MODES) > 1:
            raise UsageError(
                f"{shown(spec.name)} can be read only once, but one step needs all of it and another streams it.",
                "Write it to a file first, or split the job in two.",
            )
        plan, needs = (spec.unfollowed() if mode == "lookup" else spec).plan(), self._needs(node, mode)
        if not (spec.connector.reader and needs.state):
            return await plan.start(self._run, needs)
        kept = self._state.under("results", spec.name)  # it has no cursor to go on from
        feeds = [None] if kept.saved("result") else await plan.start(self._run, replace(needs, state=Scope()))
        return [KeptResult(self._run, spec.name, feeds[0], kept, spec.without_markers)]

    async def _start_step(self, node: int, mode: Mode) -> list[Feed]:
        run, step, kept = self._run, self._job.step_at(node), self._kept(node, mode)
        inputs = [self._feeds.get((mode, step.title, str(index)), ()) for index in range(len(step.inputs))]
        with working_for(step.name and f"step {shown(step.name)}"):
            plan, needs = self._plan(node, mode, list(map(Started, inputs)))
            feeds = [] if kept.saved("result") else await plan.start(run, needs)
            feeds = [KeptResult(run, step.title, next(iter(feeds), None), kept)] if kept else feeds
        run.steps.setdefault(step.title, (inputs, feeds))
        return feeds

    def _share(self, node: int, mode: Mode, feeds: Sequence[Feed]) -> None:
        readers = self._readers[node, mode]
        scopes = [reader.needs.state.under("branches", *reader.name) for reader in readers]
        shared = [branches(self._run, feed, scopes) if len(readers) > 1 else [feed] for feed in feeds]
        self._feeds |= {reader.name: [each[index] for each in shared] for index, reader in enumerate(readers)}
