"""The job, and running it through the library's plans."""

from collections.abc import Sequence
from dataclasses import dataclass

from streammerge.errors import UsageError
from streammerge.options.common import OutputOptions, RunOptions
from streammerge.options.operations import MergeOptions, OperationOptions, SortOptions, SplitOptions
from streammerge.options.pairing import DiffOptions, JoinOptions
from streammerge.plans.write import Output, PathOutput, write
from streammerge.runtime.counters import Summary
from streammerge.runtime.feed import Plan
from streammerge.runtime.run import Run

OPERATIONS: dict[str, type[OperationOptions]] = {
    "merge": MergeOptions,
    "split": SplitOptions,
    "sort": SortOptions,
    "diff": DiffOptions,
    "join": JoinOptions,
}
_INPUT_COUNTS = {"split": (1, "one input"), "diff": (2, "two inputs, OLD and NEW"), "join": (2, "two inputs, A and B")}


@dataclass(frozen=True)
class Job:
    operation: OperationOptions
    inputs: Sequence[Plan]
    outputs: Sequence[Output]
    options: RunOptions

    def __post_init__(self) -> None:
        count, wanted = _INPUT_COUNTS.get(self.name, (max(len(self.inputs), 1), "an input"))
        if len(self.inputs) != count:
            remedy = "To read several files as one input, quote a glob: 'part-*.csv'." * (len(self.inputs) > count)
            raise UsageError(f"{self.name} takes {wanted}, and has {len(self.inputs)}.", remedy)
        if len(self.outputs) != 1 and self.name != "split":
            raise UsageError(f"{self.name} takes one output, and has {len(self.outputs)}.", "Only split takes several.")

    @property
    def name(self) -> str:
        return next(name for name, cls in OPERATIONS.items() if isinstance(self.operation, cls))

    @property
    def writes_standard_output(self) -> bool:
        return any(isinstance(output, PathOutput) and output.path == "-" for output in self.outputs)

    def plan(self) -> Plan:
        """Each operation's code is loaded only if it is used."""
        match self.operation:
            case MergeOptions() as options:
                from streammerge.plans.merge import MergePlan

                return MergePlan(self.inputs, options)
            case SortOptions() as options:
                from streammerge.plans.sort import SortPlan

                return SortPlan(self.inputs, options)
            case SplitOptions() as options:
                from streammerge.plans.split import SplitPlan

                return SplitPlan(self.inputs[0], options, len(self.outputs))
            case DiffOptions() as options:
                from streammerge.plans.diff import DiffPlan

                return DiffPlan(self.inputs[0], self.inputs[1], options)
        from streammerge.plans.join import JoinPlan

        assert isinstance(self.operation, JoinOptions)
        return JoinPlan(self.inputs[0], self.inputs[1], self.operation)

    async def execute(self, run: Run) -> Summary:
        return await write(run, lambda demand: self.plan().start(run, demand), self.outputs)


def path_outputs(paths: Sequence[str], options: OutputOptions, operation: OperationOptions) -> list[Output]:
    if not isinstance(operation, SplitOptions):
        return [PathOutput(path, options) for path in paths or ["-"]]
    from streammerge.plans.split import BlocksOutput, part_paths

    parts = part_paths(paths, operation)
    return [BlocksOutput(parts, options, operation.size)] if operation.size else [PathOutput(p, options) for p in parts]
