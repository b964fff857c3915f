"""The summary of a run, from the counts of its inputs, steps and outputs."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

from streammerge.connectors.pump import Pump
from streammerge.operations.building import AsOne
from streammerge.operations.step import StepNode
from streammerge.runtime.counts import Counts, Summary, as_summary
from streammerge.runtime.nodes import Running
from streammerge.wiring.wiring import Wiring

log = logging.getLogger("streammerge")

_EVENTS = {
    "late": "late records",
    "duplicates": "repeats dropped",
    "gaps": "numbers skipped",
    "not_deleted": "rows not deleted",
}
_OF_THE_LAST_STEP = "unpaired", "proof", "tables", "only_in"  # that has one


class Summarizer:
    """In the state it keeps the counts of steps that have given their whole result, and so do not run again."""

    def __init__(self, wiring: Wiring, pumps: Sequence[Pump], *, has_steps: bool) -> None:
        """A job that `has_steps` gets the counts of each."""
        self._wiring, self._pumps, self._has_steps = wiring, pumps, has_steps
        self._finished: dict[str, Any] = {}  # by name

    def events(self) -> dict[str, int]:
        of_outputs = (pump.sink.context.counts.events for pump in self._pumps)
        every = [*self._steps(), *of_outputs]
        return {event: count for event in _EVENTS if (count := sum(each.get(event, 0) for each in every))}

    def summary(self, written: int) -> Summary:
        steps, tables = self._steps(), dict[str, Summary]()
        if flags := [step["flags"] for step in steps if "flags" in step]:
            tables["flags"] = _added(flags)
        if diffs := [step for step in steps if "changes" in step]:
            tables["changes"] = Summary(sorted(_added(step["changes"] for step in diffs).items()))
        tables |= {name: step[name] for step in steps for name in _OF_THE_LAST_STEP if name in step}
        summary = Summary(inputs=self._inputs(), written=written, **self.events(), **tables)
        if self._has_steps:
            summary["steps"] = steps
        return summary

    def report(self) -> None:
        """Every record has gone out. Say what the user should know."""
        self._wiring.env.rejects.report()
        for event, number in self.events().items():
            log.warning("%s: %s.", _EVENTS[event], f"{number:,}")

    def step_named(self, name: str) -> StepNode | None:
        return next(
            (node for node in sorted(self._nodes(), key=lambda node: not node.resumes) if node.name == name), None
        )

    def written_by(self, name: str) -> int:
        """Of a step that has given its whole result in an earlier run."""
        return int(self._finished.get(name, {}).get("written", 0))

    def steps_by_channel(self) -> dict[str, tuple[str, list[str]]]:
        """By the name of a channel that has a step's records: that step, and the inputs behind it."""
        return {
            feed.channel.name: (node.name, [each.id.name for each in feed.schema.sources])
            for node in self._nodes()
            for running in self.results_of(node)
            for feed in running.outputs
        }

    def results_of(self, node: StepNode) -> list[Running]:
        """What gives a step's records: the step itself, or its selection."""
        readers = (reader for reader, _ in self._wiring.plan.readers[node])
        selections = [reader for reader in readers if reader.place[:3] == ("selections", *node.place)]
        return [running for each in selections or [node] for running in self._wiring.running(each)]

    def _nodes(self) -> list[StepNode]:
        """That of a set of tables is no `StepNode`, but has a name and options too."""
        return [cast(StepNode, node) for node in self._wiring.plan.nodes if node.is_step]

    def _steps(self) -> list[Summary]:
        nodes = self._nodes()
        earlier = (each for name, each in self._finished.items() if all(node.name != name for node in nodes))
        return [*(as_summary(each) for each in earlier), *map(self._of_step, nodes)]

    def _of_step(self, node: StepNode) -> Summary:
        wiring = self._wiring
        own = [each for each in wiring.plan.nodes if each is node or each.place[:3] == ("selections", *node.place)]
        own += [port.node for port in node.inputs if isinstance(port.node, AsOne)]
        counts = [wiring.counts[each] for each in own if each in wiring.counts]
        held = {
            name: count for each in wiring.running(node) for name, count in each.holdings().items() if name == "held"
        }
        events = dict(sum((each.events for each in counts), Counter[str]()))
        tables = {name: Summary(table) for each in counts for name, table in each.tables.items()}
        tables |= {name: as_summary(own) for each in wiring.running(node) for name, own in each.results().items()}
        written = sum(running.written for running in self.results_of(node))
        return Summary(name=node.name, written=written, **events, **tables, **held)

    def _inputs(self) -> list[Summary]:
        wiring = self._wiring
        inputs = {counts.id.key: Summary(name=counts.id.name, **counts.totals()) for counts in wiring.env.inputs}
        for node in self._nodes():
            if unpaired := wiring.counts.get(node, Counts()).tables.get("unpaired"):
                for side, schema in zip("ab", wiring.bound.nodes[node][0].inputs, strict=True):
                    if schema.key in inputs:
                        inputs[schema.key]["unpaired"] = unpaired[side]
        return list(inputs.values())

    def snapshot(self) -> dict[str, Any]:
        ended = (
            node
            for node in self._nodes()
            if not node.resumes and all(f.channel.ended for r in self.results_of(node) for f in r.outputs)
        )
        return self._finished | {node.name: self._of_step(node) for node in ended}

    def restore(self, saved: Mapping[str, Any]) -> None:
        self._finished = dict(saved)


def _added(tables: Iterable[Mapping[str, int]]) -> Summary:
    total = Counter[str]()
    for table in tables:
        total.update(table)
    return Summary(total)
