"""The step: one operation as it runs, between the feeds of its inputs and those of its outputs."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any, Generic, TypeVar, cast

from streammerge.errors import UsageError, shown
from streammerge.operations.inputs.input import Input
from streammerge.operations.merge import MERGE
from streammerge.operations.merge.options import MergeOptions
from streammerge.operations.operation import Operation, OperationOptions
from streammerge.operations.select.needs import needs_of
from streammerge.operations.select.plan import SelectPlan
from streammerge.options.selection import Selection
from streammerge.records.batch import Batch
from streammerge.records.schema.layout import Layout
from streammerge.runtime.feed import Arrivals, Feed, Plan, Requirements, Started, Traits
from streammerge.runtime.run import Run
from streammerge.runtime.state import PartName, Scope
from streammerge.structs import dataclass


@dataclass(frozen=True)
class StepPlan:
    """An operation with its options, and the plans of its inputs."""

    operation: Operation
    options: OperationOptions
    inputs: Sequence[Plan]
    outputs: int = 1
    name: str = ""  # in a job of several steps
    again: Plan | None = None  # of the input that it `rereads`, if that in `inputs` cannot be started once more

    @property
    def is_strict(self) -> bool:
        """A rejected record would change the answer for others, and none has been asked for."""
        return self.operation.needs_every_record and not self.options.needs_rejects

    def needs(self, index: int, requirements: Requirements) -> Requirements:
        """What it requires of one of its inputs, given what its own reader requires of it."""
        options, own = self.options, self._own(requirements)
        return replace(
            own,
            state=Scope() if options.rereads(index) else own.state,
            streaming=own.streaming and options.streams(index),
            waits=options.waits,
            direct=False,
            by_step=True,
            passed_on=own.by_step,
            idle_timeout=getattr(options, "idle_timeout", own.idle_timeout),
            buffer=options.buffer,
            computes=own.computes or options.computes,
        )

    async def start(self, run: Run, requirements: Requirements) -> list[Feed]:
        operation, name = self.operation, self.name or self.operation.name
        feeds: list[tuple[Feed, Requirements]] = []
        for index, plan in enumerate(self.inputs):
            started = await plan.start(run, own := self.needs(index, requirements))
            for feed in () if self.options.streams(index) else started:
                self._refuse_endless(feed)
            if operation.roles and (len(started) > 1 or isinstance(started[0], Arrivals)):
                started = as_one(run, started, own, own.state.under("groups", name, str(index)))
            feeds += [(feed, own) for feed in started]
        own = self._own(requirements)
        step: Step[Any] = resolve_name(operation.step)(run, self, feeds, own, own.state.under("steps", name), name)
        selection = self.options if self.options.selects_afterwards else Selection()
        return await SelectPlan(Started(step.start()), selection).start(run, requirements)

    def _own(self, requirements: Requirements) -> Requirements:
        if self.is_strict and requirements.options.max_rejects is None:
            requirements = replace(requirements, options=replace(requirements.options, max_rejects=0))
        return needs_of(self.options, requirements) if self.options.selects_afterwards else requirements

    def _refuse_endless(self, feed: Feed) -> None:
        if feed.traits.never_ends:
            name = next((source.name for source in feed.sources() if source.traits.never_ends), feed.name)
            problem = f"{self.operation.name} needs all of {shown(name, 400)} before it can write, and that never ends."
            raise UsageError(problem, self.operation.if_endless)


def as_one(run: Run, feeds: list[Feed], requirements: Requirements, scope: Scope) -> list[Feed]:
    """One feed for the files of a glob, or the partitions of a topic."""
    options = MergeOptions(strategy="greedy" if Traits.of(feeds).endless else "left-to-right")
    name = feeds[-1].name if isinstance(feeds[-1], Arrivals) else f"{feeds[0].name} and others"
    pairs = [(feed, replace(requirements, passed_on=True)) for feed in feeds]
    step: Step[Any] = resolve_name(MERGE.step)(run, StepPlan(MERGE, options, ()), pairs, requirements, scope, name)
    step.is_one_input = len({source.options for source in step.sources()}) < 2
    return step.start()


Options = TypeVar("Options", bound=OperationOptions)


class Step(Feed, ABC, Generic[Options]):
    """An operation's wiring subclasses this, and is the feed of its output.

    `operate` goes through the same stages in every operation: describe the inputs, make the operators and keep
    them in `scope`, call `ready`, and run the operators.
    """

    def __init__(
        self,
        run: Run,
        plan: StepPlan,
        feeds: Sequence[tuple[Feed, Requirements]],
        requirements: Requirements,
        scope: Scope,
        name: str,
    ) -> None:
        self.run, self.plan, self.requirements, self.scope = run, plan, requirements, scope
        self.settings = cast(Options, plan.options)
        inputs = [feed for feed, _ in feeds]
        channel = run.channel(name, plan.options.buffer, live=any(feed.channel.live for feed in inputs), keyed=False)
        formats = [format for feed in inputs for format in feed.formats]
        super().__init__(scope.path, channel, Traits.of(inputs), formats, inputs)
        self.stages = [
            self.stage(feed, own, ("sides", str(index)) if plan.operation.roles else ("inputs", *feed.key))
            for index, (feed, own) in enumerate(feeds)
            if not isinstance(feed, Arrivals)
        ]

    def stage(self, feed: Feed, requirements: Requirements, path: PartName) -> Input:
        scope = self.scope.under(*path) if requirements.state else Scope()
        return Input(self.run, feed, requirements, scope, spool=self.settings.spool)

    def start(self) -> list[Feed]:
        """Spawn the work, and give a feed for each output."""
        self.run.spawn(self.operate(), self.channel)
        return [self]

    @abstractmethod
    async def operate(self) -> None: ...

    def check_late_records(self) -> None:
        paths = (self.run.rejects.path_for(each.id) for each in self.sources() if each.id)
        if self.settings.needs_rejects and not all(paths):
            raise UsageError("--late reject needs somewhere to put the records.", "Add --rejects FILE.")

    def ready(self, layout: Layout | None) -> None:
        """Every part has been restored and nothing has been refused, so the output may begin."""
        self.scope.keep("output", self.channel)
        self.scope.refuse_unclaimed()
        if layout:
            self.declare(layout)

    def unconsumed(self) -> Iterable[Batch]:
        raise UsageError(f"a {self.name} cannot give back the records that it has read.", "Only a merge can.")
