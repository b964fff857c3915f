"""The two ways into a cluster: writing a plan's output, and reading its records."""

from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING

from streammerge.errors import UsageError
from streammerge.plans.write import Output, Writer, write
from streammerge.runtime.counters import Summary
from streammerge.runtime.feed import Demand, Feed, Plan
from streammerge.runtime.run import Run

if TYPE_CHECKING:
    from streammerge.cluster.coordinator import Coordinator


async def write_on_cluster(run: Run, plan: Plan, output: Output) -> Summary:
    both = _PlanAndOutput(run, plan, output)
    return await write(run, both.start, [both])


def read_on_cluster(run: Run, plan: Plan, demand: Demand) -> list[Feed]:
    coordinator = _coordinator(run, plan, demand)
    run.spawn(coordinator.relay(), coordinator.feed.channel)
    return [coordinator.feed]


@dataclass
class _PlanAndOutput:
    """The output decides what the workers write, so the two share a coordinator."""

    run: Run
    plan: Plan
    output: Output

    @property
    def format(self) -> str | None:
        return self.output.format

    def start(self, demand: Demand) -> list[Feed]:
        self._coordinator = _coordinator(self.run, self.plan, demand)
        return [self._coordinator.feed]

    def open(self, run: Run, feed: Feed) -> Writer:
        from streammerge.cluster.output import writer_for

        return writer_for(run, self._coordinator, self.output)


def _coordinator(run: Run, plan: Plan, demand: Demand) -> "Coordinator":
    from streammerge.cluster.scope import checked

    operation = checked(plan, run)
    if not all(map(find_spec, ("distributed", "cryptography"))):
        raise UsageError(
            "--cluster needs libraries that are not installed.",
            "In streammerge's source folder, run: pip install '.[cluster]'",
        )
    from streammerge.cluster.coordinator import Coordinator

    return Coordinator(run, operation, demand)
