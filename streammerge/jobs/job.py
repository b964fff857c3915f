"""A job as it is declared, by flags or by a file: nothing in it has been opened."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from streammerge.connectors.connector import InputSpec, OutputSpec, output_spec
from streammerge.connectors.files.settings import FileOutput, Roll
from streammerge.connectors.network.listening import port_of
from streammerge.errors import UsageError, shown
from streammerge.jobs.options import StateOptions
from streammerge.jobs.steps import StepSpec, Tap, in_order, tap_named
from streammerge.messages import say
from streammerge.operations.merge import MERGE
from streammerge.operations.merge.options import MergeOptions
from streammerge.operations.operation import OperationOptions
from streammerge.options.urls import public
from streammerge.plan.blame import working_for
from streammerge.runtime.counts import Summary
from streammerge.runtime.options import RunOptions
from streammerge.runtime.places import NUMBER_MARK
from streammerge.structs import cached_property, dataclass

if TYPE_CHECKING:
    from streammerge.connectors.http.settings import ServerOptions

REJECTS = "rejects.jsonl"  # in the state folder


@dataclass(frozen=True)
class Job:
    name: str
    steps: Sequence[StepSpec]
    inputs: Sequence[InputSpec]
    outputs: Sequence[OutputSpec]
    run: RunOptions
    keeping: StateOptions
    server: "ServerOptions | None" = None
    path: str | None = None  # of its file

    @property
    def resumes(self) -> bool:
        """After a crash it goes on from a checkpoint. Any other job starts again, and publishes once, at its end."""
        continued = all(output.settings.can_continue(output.options) for output in self.outputs)
        continued &= self.is_endless or not any(output.settings.is_one_transaction for output in self.outputs)
        continued &= self.is_endless or not any(input.connector.reader for input in self.resumed_inputs)
        return bool(self.keeping.state) and continued and self._has_flow

    @property
    def _has_flow(self) -> bool:
        """Whether some input's records can go out before it has ended."""
        flowing = set(range(len(self.inputs)))
        for node in self.order:
            step = self.step_at(node)
            if any(each.node in flowing and step.options.streams(index) for index, each in enumerate(step.inputs)):
                flowing.add(node)
        return any(self.tap(output).node in flowing for output in self.outputs)

    @property
    def is_short(self) -> bool:
        """It is one operation on all its inputs."""
        return any(not step.name for step in self.steps)

    @cached_property
    def names(self) -> list[str]:
        """Of its nodes."""
        return [*(input.name for input in self.inputs), *(step.title for step in self.steps)]

    @cached_property
    def order(self) -> list[int]:
        return in_order(self.steps, len(self.inputs))

    def step_at(self, node: int) -> StepSpec:
        return self.steps[node - len(self.inputs)]

    def tap(self, output: OutputSpec) -> Tap:
        return tap_named(output.input, self.names) if output.input and not self.is_short else Tap(len(self.names) - 1)

    def name_of(self, tap: Tap) -> str:
        return self.names[tap.node] if tap.part is None else f"{self.names[tap.node]}.{tap.part}"

    def parts_of(self, node: int) -> int:
        """How many outputs a step has."""
        taps = self._taps_of(node)
        if not self.step_at(node).operation.several_outputs:
            return 1
        return len(taps) if taps[0].part is None else len(set(taps))

    def _taps_of(self, node: int) -> list[Tap]:
        taps = *map(self.tap, self.outputs), *(tap for step in self.steps for tap in step.inputs)
        return [tap for tap in taps if tap.node == node]

    def behind(self, node: int, *, rereads: bool = True) -> set[int]:
        """The inputs that a node's records come from, with or without those that are read anew at each start."""
        found = {node}
        for each in filter(found.__contains__, reversed(self.order)):
            step = self.step_at(each)
            found.update(n.node for index, n in enumerate(step.inputs) if rereads or not step.options.rereads(index))
        return {each for each in found if each < len(self.inputs)}

    @property
    def resumed_inputs(self) -> list[InputSpec]:
        """Those that are not just read anew at each start."""
        nodes = set().union(*(self.behind(node, rereads=False) for node, _ in set(map(self.tap, self.outputs))))
        return [self.inputs[node] for node in sorted(nodes)]

    @property
    def is_endless(self) -> bool:
        return any(input.is_live for input in self.inputs)

    @property
    def is_daemon(self) -> bool:
        return bool(self.keeping.state or self.server)

    def by_step(self, summary: Summary) -> list[tuple[StepSpec, Summary]]:
        """Each step with its counts. Those of a job's only step may be the whole summary."""
        by_name = {each.name: each for each in summary.get("steps", ())}
        return [(step, by_name.get(step.title, summary)) for step in self.steps]

    def exit_code(self, summary: Summary) -> int:
        """Of a run that has succeeded."""
        return max((step.operation.exit_code(step.options, own) for step, own in self.by_step(summary)), default=0)

    def completed(self) -> "Job":
        """With what its options imply filled in. Refuses a job that could not keep its promises."""
        job = self._with_readers()
        job = replace(job, outputs=job._parts(), steps=job._steps_for_their_inputs())
        job._check_connections()
        resumed = set(map(id, job.resumed_inputs))
        inputs = [each if id(each) in resumed else each.unfollowed() for each in job.inputs]
        job = replace(job, inputs=inputs)
        if any(step.options.needs_rejects for step in job.steps) and self.keeping.state and not self.run.rejects:
            job = replace(job, run=replace(self.run, rejects=os.path.join(self.keeping.state, REJECTS)))
        job._check()
        return job

    def _with_readers(self) -> "Job":
        """An output that names an input reads it through a merge, which brings its files to one layout."""
        for name in {output.input for output in self.outputs if output.input and self.is_short} - {self.names[-1]}:
            raise UsageError(f"an output of this job cannot read {shown(name)}.", "Write the operation as [[steps]].")
        if self.is_short:
            return self
        steps, outputs = list(self.steps), []
        for output in self.outputs or [output_spec({"connector": "stdio"})]:
            name = self.name_of(tap := self.tap(output))
            if (node := tap.node) < len(self.inputs):
                options, name = (
                    MergeOptions(strategy="greedy" if self.inputs[node].is_live else "left-to-right"),
                    f"read {name}",
                )
                while any(step.name == name for step in self.steps):  # one of the user's
                    name += " whole"
                steps += [] if any(step.name == name for step in steps) else [StepSpec(MERGE, options, [tap], name)]
            outputs.append(replace(output, input=name))
        return replace(self, steps=steps, outputs=outputs)

    def _steps_for_their_inputs(self) -> list[StepSpec]:
        live = {node for node, input in enumerate(self.inputs) if input.is_live}
        return [
            replace(step, options=step.options.for_live_inputs()) if live & self.behind(node, rereads=False) else step
            for node, step in enumerate(self.steps, len(self.inputs))
        ]

    def _parts(self) -> Sequence[OutputSpec]:
        """An output for each part of a split, and standard output for any other operation that has none."""
        taps: dict[Tap, list[OutputSpec]] = {} if self.outputs else {Tap(len(self.names) - 1): []}
        for output in self.outputs:
            taps.setdefault(self.tap(output), []).append(output)
        return [
            output
            for (node, part), outputs in taps.items()
            for output in (_parts(self.step_at(node).options, outputs) if part is None else outputs)
        ]

    def _check_connections(self) -> None:
        for node in range(len(self.names)):
            if self._taps_of(node):
                self._check_parts(node)
                continue
            what = "input" if node < len(self.inputs) else "step"
            remedy = "Name it in a step's inputs or as an output's input, or remove it."
            raise UsageError(f"nothing reads the {what} {shown(self.names[node], 400)}.", remedy)
        for step in map(self.step_at, self.order):
            with working_for(step.name and f"step {shown(step.name)}"):
                step.operation.check_count(len(step.inputs))
                if not step.operation.roles and len(set(step.inputs)) < len(step.inputs):
                    raise UsageError("it names one of its inputs twice.", "Name each once.")

    def _check_parts(self, node: int) -> None:
        """A split's parts go to the outputs that name it, or else each is read by its number."""
        name, parts = shown(self.names[node], 400), {tap.part for tap in self._taps_of(node)}
        if node < len(self.inputs) or not self.step_at(node).operation.several_outputs:
            if parts != {None}:
                raise UsageError(f"{name} is not a split, so it has no parts.", "Name it without a number.")
            return
        remedy = f"Name each of its parts, from {name}.0 on."
        if any(Tap(node) in step.inputs for step in self.steps):
            raise UsageError(f"a step can read only one part of the split {name} as an input.", remedy)
        count = getattr(self.step_at(node).options, "parts", None) or len(parts)
        if parts != {None} and parts != set(range(count)):
            raise UsageError(f"the split {name} has {count} parts, and not just those are read.", remedy)

    def _check(self) -> None:
        if self.keeping.state:
            refuse_repeated_names(self.inputs, "input")
        places = [*(input.settings.occupies for input in self.inputs), self.server and port_of(self.server.listen)]
        if shared := next((place for place in places if place and places.count(place) > 1), None):
            raise UsageError(f"two parts of the job would take records from {shared}.", "Give each its own.")
        careful = (node for node in self.order if self.step_at(node).operation.needs_every_record)
        senders = [  # a step that would wait for the end of one that has none is refused for that instead
            self.inputs[each]
            for node in careful
            for each in sorted(self.behind(node))
            if self.inputs[each].settings.ends or not self.step_at(node).options.needs_all
        ]
        if self.run.max_rejects is None and (sender := next((each for each in senders if each.settings.live), None)):
            raise UsageError(
                f"a rejected record of the input {shown(sender.name)} changes the answer for others.",
                say("Say how many rejects are acceptable, with {--max-rejects:N}."),
            )


def _parts(options: OperationOptions, outputs: Sequence[OutputSpec]) -> Sequence[OutputSpec]:
    given = [output.settings.path if isinstance(output.settings, FileOutput) else "-" for output in outputs]
    if any(isinstance(each.settings, FileOutput) and each.settings.roll for each in outputs):
        options.output_paths(["-"] * len(given))  # their {n} is not the part's
        return outputs
    paths, first = options.output_paths(given), next(iter(outputs), None)
    if first is None:
        return [output_spec({"connector": "stdio"})]
    if paths != given:
        return [replace(first, name=public(path), settings=FileOutput(path=path)) for path in paths]
    if (size := options.part_size) and NUMBER_MARK in paths[0]:
        return [replace(first, settings=FileOutput(path=paths[0], roll=Roll(records=size)))]
    return outputs


def refuse_repeated_names(specs: Sequence[InputSpec] | Sequence[OutputSpec], what: str) -> None:
    if repeated := [name for name, count in Counter(spec.name for spec in specs).items() if count > 1]:
        raise UsageError(f"two {what}s are named {shown(repeated[0], 400)}.", f"Give each {what} its own name.")
