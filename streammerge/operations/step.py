"""The step: one operation as a node of a plan, as it is bound, and as it runs."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field, replace
from pkgutil import resolve_name
from typing import Any, Generic, TypeVar, cast

from streammerge.errors import UsageError, shown
from streammerge.messages import say
from streammerge.operations.inputs.alignment import Alignment
from streammerge.operations.inputs.binding_keys import BoundKey
from streammerge.operations.inputs.input import StepInput
from streammerge.operations.inputs.intake import Fitting, Horizon, Intake
from streammerge.operations.inputs.keying import Keying
from streammerge.operations.inputs.turns import Turns
from streammerge.operations.operation import LayoutOptions, Operation, OperationOptions
from streammerge.plan.binding import BoundNode
from streammerge.plan.description import Pace
from streammerge.plan.nodes import Bound, Port
from streammerge.plan.schema import Order, Schema
from streammerge.plan.siblings import with_doubts
from streammerge.plan.uses import Uses
from streammerge.records.batch import Batch
from streammerge.records.keys.keyer import Keyer
from streammerge.runtime.counts import Written
from streammerge.runtime.environment import Environment
from streammerge.runtime.feed import Feed, hear_from
from streammerge.runtime.nodes import NodeContext, Running, WorkNode
from streammerge.runtime.state import PartName, Scope
from streammerge.structs import cached_property, dataclass

_TOO_FAR = say("Correct the sender's clock, or raise {--max-future}.")


@dataclass(frozen=True)
class BoundStep(Bound):
    """What a step's `bind` gives. An operation adds whatever else its operators need."""

    fittings: Sequence[Fitting]  # for each input
    keys: Mapping[str, BoundKey]  # by option. The intakes make the keys of the one that is called "key"
    staged: bool = field(default=True, kw_only=True)  # else the records come with their keys and in the step's layout

    def intake(self, index: int, input: Schema, keyers: Mapping[str, Keyer], horizon: Horizon | None) -> Intake:
        """`keyers` are those of this input, for each of `input_keys`."""
        return Intake(input.shape, self.fitting(index), keyers.get("key"), input.endless, horizon)

    def fitting(self, index: int) -> Fitting:
        parts = {
            each.of_part for name in self.input_keys for own in self.keys[name].parts[index : index + 1] for each in own
        }
        return replace(self.fittings[index], key_part=parts.pop() if len(parts) == 1 else 0)

    @property
    def input_keys(self) -> list[str]:
        return ["key"] if "key" in self.keys else []


def intakes_of(bound: BoundStep, inputs: Sequence[Schema]) -> list[Intake]:
    """For whoever takes the records of files in without running the step."""
    keyings = {name: Keying(bound.keys[name], Scope()) for name in bound.input_keys}
    return [
        bound.intake(index, input, {name: keying.keyer(index) for name, keying in keyings.items()}, None)
        for index, input in enumerate(inputs)
    ]


def bound_step(
    name: str, inputs: Sequence[Schema], aligned: Alignment, keys: Mapping[str, BoundKey], order: Order = "any"
) -> BoundStep:
    """For a step whose one output has its inputs' records in one layout."""
    unseen = [name for key in keys.values() for name in key.unseen]
    output = Schema.after(inputs, name, aligned.layout, order)
    return BoundStep([output], aligned.fittings, keys, warnings=aligned.warnings, unseen=unseen)


@dataclass(frozen=True, eq=False, kw_only=True)
class StepNode(WorkNode):
    is_step = True

    operation: Operation
    options: OperationOptions
    name: str
    again: Port | None = None  # of the input that it `rereads`, as a plan of its own

    @property
    def step(self) -> "type[Step[Any, Any]]":
        found: type[Step[Any, Any]] = resolve_name(self.operation.step)
        return found

    def bind(self, inputs: Sequence[Schema]) -> Bound:
        for index, input in enumerate(inputs):
            if input.pace == Pace.ENDLESS and not self.streams(index):
                name = next(source.id.name for source in input.sources if source.pace == Pace.ENDLESS)
                problem = (
                    f"{self.operation.name} needs all of {shown(name, 400)} before it can write, and that never ends."
                )
                raise UsageError(problem, self.operation.if_endless)
        bound: Bound = self.step.bind(self, with_doubts(inputs))
        cautions = bound.keys["key"].cautions() if isinstance(bound, BoundStep) and "key" in bound.keys else {}
        return replace(bound, warnings={**bound.warnings, **cautions}) if cautions else bound

    def uses(self, index: int, inputs: Sequence[Schema], wanted: Uses) -> Uses:
        return self.step.uses(self.options, index, inputs, replace(wanted, changes=False))

    def reads_whole(self, wanted: Uses) -> bool:
        return self.options.passes_records_on

    def check(self, env: Environment, inputs: Sequence[Schema]) -> None:
        sources = (source.id for input in inputs for source in input.sources if not source.is_pattern)
        if self.options.needs_rejects and not all(map(env.rejects.path_for, sources)):
            raise UsageError(say("{--late:reject} needs somewhere to put the records."), say("Add {--rejects:FILE}."))

    def start(self, context: NodeContext, node: BoundNode, feeds: Sequence[Feed]) -> Running:
        step = self.step(context, self, node, feeds)
        step.start()
        return step

    def streams(self, index: int) -> bool:
        return self.options.streams(index)

    @property
    def needs_every_input(self) -> bool:
        return self.options.needs_every_input

    @property
    def idle_timeout(self) -> float | None:
        return getattr(self.options, "idle_timeout", None)

    @property
    def buffer(self) -> int:
        return self.options.buffer

    @property
    def needs_every_record(self) -> bool:
        """Unless late records are to be rejected, which asks for rejects."""
        return self.operation.needs_every_record and not self.options.needs_rejects


Options = TypeVar("Options", bound=OperationOptions)
B = TypeVar("B", bound=BoundStep)


class Step(Feed, Running, ABC, Generic[Options, B]):
    """An operation subclasses this, and gives `bind` and `operate`. It is the feed of its output.

    `operate` goes through the same stages in every operation: `hear` from the inputs, make the operators and keep them
    in `scope`, `begin`, and run the operators. Whatever reads `bound` when it needs it follows a wider schema.
    """

    @classmethod
    @abstractmethod
    def bind(cls, node: StepNode, inputs: Sequence[Schema]) -> B:
        """Work out the output's schema and how to get there, or refuse the inputs. Some may not have spoken yet."""

    @classmethod
    def uses(cls, options: Options, index: int, inputs: Sequence[Schema], wanted: Uses) -> Uses:
        own = options.uses(index)
        if isinstance(options, LayoutOptions):
            wanted = wanted.without([getattr(options, "label", None), *(field.name for field, _ in options.generated)])
        if all(input.objects for input in inputs):  # which are keyed as Python compares them
            shapes = isinstance(options, LayoutOptions) and options.shapes
            own = Uses(every_name=shapes or own.every_name, compared=own.compared)
        return own | wanted

    @abstractmethod
    async def operate(self) -> None: ...

    def __init__(self, context: NodeContext, node: StepNode, bound: BoundNode, feeds: Sequence[Feed]) -> None:
        self.context, self.run, self.node = context, context.run, node
        self.settings, self.bound, self.schemas = cast(Options, node.options), cast(B, bound.bound), bound.inputs
        self.scope = context.state.under(*node.place)
        live = any(feed.channel.live for feed in feeds) or any(each.endless for each in bound.inputs)
        super().__init__(bound.outputs[0], self.run.channel(node.name, node.buffer, live=live, keyed=False), feeds)
        self.outputs = self.make_outputs(bound.outputs)
        self.has_begun = asyncio.Event()
        self.keys: dict[str, Keying] = {}
        self.stages: list[StepInput] = []
        self._keyers: dict[StepInput, dict[str, Keyer]] = {}
        self._written = self.scope.keep("written", Written([feed.channel for feed in self.outputs]))
        for feed in feeds:
            self.watch(feed)

    def make_outputs(self, schemas: Sequence[Schema]) -> Sequence[Feed]:
        self.scope.keep("output", self.channel)
        return [self]

    def watch(self, feed: Feed) -> None:
        self.run.starvation.inputs.add(feed.channel)
        if self.settings.spool and feed.channel.live and not self.node.operation.several_outputs:
            self.run.let_spill(feed.channel)

    def start(self) -> None:
        self.run.spawn(self.operate(), *(feed.channel for feed in self.outputs))

    async def hear(self, patience: float | None = None, *, records: bool = False) -> None:
        """Wait for the inputs as `hear_from` does, and then make `keys` and `stages`."""
        await hear_from(self.run, self.inputs, patience, records=records)
        for name, key in self.bound.keys.items():
            self.keys[name] = Keying(key, self.scope if name == "key" else self.scope.under(name))
        self.stages = [self.stage(feed, index) for index, feed in enumerate(self.inputs)]

    def begin(self, stages: Sequence[StepInput] | None = None) -> None:
        """Every operator has been restored, so the records of these stages, or of all, may come in."""
        turns = Turns(self.run.budget.most_readers // 4)
        for stage in stages or self.stages:
            stage.start(turns)
        self.scope.refuse_unclaimed()
        self.has_begun.set()

    def stage(self, feed: Feed, place: int) -> StepInput:
        """`place` is the feed's among the inputs."""
        has_roles = bool(self.node.operation.roles)
        index = place if has_roles else self._places[feed.key]
        scope = self.scope.under(*(("sides", str(index)) if has_roles else ("inputs", *feed.key)))
        keyers = {name: self.keys[name].keyer(index) for name in self.bound.input_keys}
        intake = self.bound.intake(index, self.schemas[index], keyers, self.horizon(feed))
        schema, fitting = feed.schema, intake.fitting
        are_untouched = schema.objects and not (
            keyers or fitting.shape or fitting.label or schema.layout or schema.silent
        )
        keying = "".join(self.keys[name].identity(index) for name in keyers)
        scope = Scope() if self.settings.rereads(index) else scope
        stage = StepInput(self.context, feed, scope, intake, keying, staged=self.bound.staged and not are_untouched)
        self._keyers[stage] = keyers
        return stage

    def keyers(self, stage: StepInput) -> Mapping[str, Keyer]:
        """Those that its intake is made of."""
        return self._keyers[stage]

    def forget(self, stage: StepInput) -> None:
        self.stages.remove(stage)
        self.inputs.remove(stage.feed)
        del self._keyers[stage]
        stage.scope.forget()

    def horizon(self, feed: Feed) -> Horizon | None:
        """For a sender whose records a step takes in the order of their keys."""
        keying = self.keys.get("key")
        if not (keying and keying.comparisons and keying.bound.purpose == "order"):
            return None
        if not (feed.schema.from_senders and self.settings.streams(0)):
            return None
        descending = keying.bound.shared[0].part.descending
        return Horizon(self.context.options.max_future, descending, lambda: keying.is_by_date, _TOO_FAR)

    @cached_property
    def _places(self) -> dict[PartName, int]:
        return {schema.key: index for index, schema in enumerate(self.schemas)}

    def rebind(self, node: BoundNode) -> None:
        self.bound, self.schemas = cast(B, node.bound), node.inputs
        vars(self).pop("_places", None)
        for name, keying in self.keys.items():
            keying.rebind(self.bound.keys[name], has_keys=self.has_taken_records or self.context.env.resumed)
        for place, stage in enumerate(self.stages):
            index = place if self.node.operation.roles else self._places[stage.feed.key]
            stage.intake.rebind(self.schemas[index].shape, self.bound.fitting(index))
            for name, keyer in self._keyers[stage].items():
                self.keys[name].renew(keyer, index)

    def check_at_end(self) -> None:
        for keying in self.keys.values():
            keying.check_at_end()

    @property
    def written(self) -> int:
        return self._written.total

    @property
    def has_taken_records(self) -> bool:
        return bool(self.written) or any(feed.channel.taken for feed in self.inputs)

    def unconsumed(self) -> Iterable[Batch]:
        raise UsageError(f"a {self.name} cannot give back the records that it has read.", "Only a merge can.")
