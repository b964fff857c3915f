"""The job, and running it through the library's plans."""

from collections.abc import Sequence
from dataclasses import dataclass

from streammerge.options.common import RunOptions
from streammerge.options.operations import MergeOptions, OperationOptions
from streammerge.plans.merge import MergePlan
from streammerge.plans.write import Output, PathOutput, write
from streammerge.runtime.counters import Summary
from streammerge.runtime.feed import Plan
from streammerge.runtime.run import Run


@dataclass(frozen=True)
class Job:
    operation: OperationOptions
    inputs: Sequence[Plan]
    outputs: Sequence[Output]
    options: RunOptions

    @property
    def writes_standard_output(self) -> bool:
        return any(isinstance(output, PathOutput) and output.path == "-" for output in self.outputs)

    def plan(self) -> Plan:
        assert isinstance(self.operation, MergeOptions)
        return MergePlan(self.inputs, self.operation)

    async def execute(self, run: Run) -> Summary:
        return await write(run, lambda demand: self.plan().start(run, demand), self.outputs)
