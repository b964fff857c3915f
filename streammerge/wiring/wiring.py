"""A plan as it runs.

The plan is first bound with every input silent, and its nodes are started at once. Whenever a description changes, the
plan is bound again, and each node whose inputs have changed is told, before any record that needs it moves. If a sample
proves wrong while the run can still start again, it does so instead.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple

from streammerge.describing.describer import Describer
from streammerge.describing.input import Input, InputNode, ReadContext
from streammerge.errors import listed
from streammerge.messages import say
from streammerge.plan.binding import BoundNode, BoundPlan, bind
from streammerge.plan.blame import blame, working_for
from streammerge.plan.description import Pace
from streammerge.plan.nodes import Node, Plan, Port
from streammerge.plan.schema import Schema
from streammerge.plan.uses import Uses
from streammerge.runtime.branches import branches
from streammerge.runtime.budget import core_count
from streammerge.runtime.counts import Counts
from streammerge.runtime.environment import Environment
from streammerge.runtime.feed import Feed
from streammerge.runtime.nodes import NodeContext, Running, WorkNode
from streammerge.runtime.obstacles import Obstacle, Sign
from streammerge.runtime.rejects import Rejects
from streammerge.runtime.state import PartName, Scope
from streammerge.wiring.urgency import first_reader, is_strict, patience_of, urgency_of

if TYPE_CHECKING:
    from streammerge.records.survey import Survey

log = logging.getLogger("streammerge")

Surveys = Mapping[PartName, "Survey"]  # by input


class StartAgain(Exception):
    """A sample has proved wrong. Nothing has been published, so the run is given up for one that guesses nothing."""

    def __init__(self, surveys: Surveys) -> None:
        super().__init__()
        self.surveys = surveys


class Reader(NamedTuple):
    """What takes the records of one of the plan's outputs."""

    uses: Callable[[Schema], Uses]
    watched: bool = True  # its records can be seen before the run ends


class Wiring:
    """The stages are `open`, `describe` and `start`."""

    def __init__(self, env: Environment, plan: Plan, state: Scope, surveys: Surveys | None = None) -> None:
        """With `surveys`, which are those that have been made already, no input goes on with only a sample."""
        self.env, self.plan = env, plan
        self.bound = BoundPlan(plan, {})
        self.outputs: dict[int, Feed] = {}
        self.counts: dict[Node, Counts] = {}
        self.may_guess = surveys is None and not (state or env.folder)
        self._run, self._state, self._surveys = env.run, state, surveys or {}
        self._describers: dict[Node, list[Describer]] = {}
        self._running: dict[Node, dict[PartName, Running]] = defaultdict(dict)  # by member, or by no key
        self._feeds: dict[Node, dict[int, list[Feed]]] = defaultdict(lambda: defaultdict(list))  # by input
        self._readers: Sequence[Reader] = ()
        self._is_unpublished: Callable[[], bool] = bool
        self._used: dict[Node, Uses] | None = None
        self._binding: asyncio.Task[None] | None = None
        self._said: set[tuple[Node, str]] = set()
        self._unseen = Sign(env.notices)
        self._sampling = asyncio.Semaphore(2 * core_count())  # bounds the samples of deferred inputs in memory

    async def open(self) -> None:
        """Connect to the inputs, and bind the plan with what is known of them. Nothing is read."""
        inputs = [node for node in self.plan.nodes if isinstance(node, InputNode)]
        for node in sorted(inputs, key=lambda node: node.rank):
            if node not in self._describers:
                members = self._describers[node] = list[Describer]()
                context = self._read_context(node)
                members += [self._describer(input, context) for input in await node.open(context)]
        self._bind()
        for each, bound in self.bound.nodes.items():
            if isinstance(each, WorkNode) and bound:
                with working_for(each.title):
                    each.check(self.env, bound[0].inputs)

    def describe(self, readers: Sequence[Reader], is_unpublished: Callable[[], bool] = bool) -> asyncio.Task[None]:
        """Have the inputs described, once the run has begun. The task ends when all have been.

        The run may start again for as long as it `is_unpublished`.
        """
        self._readers, self._used = readers, None
        self._is_unpublished = is_unpublished
        return self._describe([(node, each) for node, members in self._describers.items() for each in members])

    def start(self) -> list[Feed]:
        """Start the nodes, and give the feed of each output."""
        self._start(self.plan.nodes)
        return [self.outputs[index] for index in range(len(self.plan.outputs))]

    async def add_input(self, node: Node, port: Port) -> None:
        """Give a node that is running one more input."""
        known = set(self.plan.nodes)
        self.plan, self._used = replace(self.plan, added=(*self.plan.added, (node, port))), None
        new = [each for each in self.plan.nodes if each not in known]
        await self.open()
        self._describe([(each, member) for each in new for member in self._describers.get(each, ())])
        self._start(new)

    # What is running

    def inputs(self, behind: Node | None = None) -> list[Describer]:
        nodes = self.plan.behind(behind) if behind else self.plan.nodes
        members = (each for node in nodes if not node.inputs for each in self._describers.get(node, ()))
        return [each for each in members if not each.description.is_pattern]

    def running(self, node: Node | None = None) -> list[Running]:
        return [each for own in ([node] if node else self.plan.nodes) for each in self._running[own].values()]

    def feeds_of(self, node: Node, index: int) -> list[Feed]:
        return self._feeds[node][index]

    def schema(self, output: int) -> Schema:
        (schema,) = self.bound.schemas(self.plan.outputs[output])
        return schema

    def rejects_of(self, node: Node, counts: Counts, number: int) -> Rejects:
        """For a node, or for an output that reads it. `number` tells it from the others."""
        edges = len(self.plan.outputs) + sum(map(len, self.plan.readers.values()))
        is_branched = edges > len(self.plan.nodes)
        return Rejects(self.env.rejects, counts, is_strict(self.plan, node), number if is_branched else None)

    # Contexts

    def _context(self, node: Node) -> NodeContext:
        state = self._state if node.resumes else Scope()
        rejects = self.rejects_of(node, self._counts_of(node), self.plan.nodes.index(node))
        options = replace(self.env.options, **node.limits)
        uses, survey = partial(self.uses_of, node), partial(self._survey_behind, node)
        return NodeContext(self.env, options, state, self.counts[node], rejects, uses, survey)

    def _counts_of(self, node: Node) -> Counts:
        if node not in self.counts:
            state = self._state if node.resumes else Scope()
            self.counts[node] = state.under("counts", *node.place).keep("counts", Counts())
        return self.counts[node]

    def _read_context(self, node: Node) -> ReadContext:
        reader = first_reader(self.plan, node)
        return ReadContext(
            **vars(self._context(node)),
            place=self.plan.keys[node],
            urgency=cache(lambda: urgency_of(self.plan, node, [each.watched for each in self._readers])),
            patience=patience_of(reader),
            buffer=reader.buffer,
            behind=[each.description for each in self.inputs(node)] if node.inputs else (),
            admit=partial(self._admit, node),
        )

    def uses_of(self, node: Node) -> Uses:
        if self._used is None:
            self._used = self.bound.uses(
                [
                    each.uses(self.bound.schemas(port)[0])
                    for port, each in zip(self.plan.outputs, self._readers, strict=True)
                ]
            )
        return self._used[node]

    # Describing

    def _describer(self, input: Input, context: ReadContext) -> Describer:
        return Describer(input, context, self, self._surveys.get(input.id.key))

    def _is_repeatable(self) -> bool:
        is_stored = all(each.description.pace == Pace.STORED for each in self.inputs())
        return is_stored and all(node.repeatable for node in self.plan.nodes)

    def _describe(self, members: Sequence[tuple[Node, Describer]]) -> asyncio.Task[None]:
        """Stored inputs are described together, so that the plan is bound once for them all."""
        has_end = all(each.description.pace <= Pace.PIPED for each in self.inputs())
        for _, each in members:
            each.start(waits_for_pipes=has_end)
        self._bind()
        wanting = [each for _, each in members if each.is_examined]
        groups = [[each] for each in wanting if each.description.pace > Pace.STORED]
        groups.append([each for each in wanting if each.description.pace == Pace.STORED])
        return self._run.spawn(self._run.gather(list(map(self._describe_together, groups))))

    async def _describe_together(self, describers: Sequence[Describer]) -> None:
        async def in_turn(describer: Describer, work: Callable[[], Awaitable[None]]) -> None:
            async with self._sampling if describer.deferred else nullcontext():
                await work()

        await self._run.begun.wait()
        with self._failing_at_once():
            await self._run.gather([in_turn(each, each.sample) for each in describers])
            has_new_format = [each.take_format() for each in describers]
            if any(has_new_format):  # an output may take it, and then use other fields
                self._bind()
            await self._run.gather([in_turn(each, each.look_further) for each in describers])
            for each in describers:
                each.take_description()
            await self.bind_again()
        for each in describers:
            if each.channel is not each.input.channel:
                self._run.spawn(each.pass_on(), each.channel)

    @contextmanager
    def _failing_at_once(self) -> Iterator[None]:
        """No record is on its way that the error would have to follow."""
        try:
            yield
        except Exception as error:
            blame(error)
            self._run.fail(error)
            raise

    async def _survey_behind(self, node: Node) -> None:
        await self._run.gather([each.survey() for each in self.inputs(node)])

    @property
    def can_always_start_again(self) -> bool:
        return self._is_unpublished() and self._is_repeatable() and not any(each.watched for each in self._readers)

    def start_again_if_possible(self) -> None:
        if self._is_unpublished() and self._is_repeatable():
            with self._failing_at_once():
                raise StartAgain({each.key: each.surveyed for each in self.inputs() if each.surveyed})

    def _admit(self, node: Node, input: Input) -> None:
        async def start() -> None:
            await self.bind_again()
            self._offer(Port(node), describer)
            await self._describe_together([describer])

        members = self._describers[node]
        members.append(describer := self._describer(input, members[0].context))
        describer.start(waits_for_pipes=False)
        self._run.spawn(start())

    def retire(self, describer: Describer) -> None:
        node, members = next(each for each in self._describers.items() if describer in each[1])
        members.remove(describer)
        members[0].absorb(describer.description)
        for each in self.plan.ahead(node):
            self._running[each].pop(describer.key, None)
            for feeds in self._feeds[each].values():
                feeds[:] = [feed for feed in feeds if feed.key != describer.key]
        self._run.spawn(self.bind_again())

    # Binding

    async def bind_again(self) -> None:
        """All who ask within one turn of the loop share one binding."""

        async def soon() -> None:
            self._binding = None
            self._bind()

        self._binding = self._binding or self._run.spawn(soon())
        await asyncio.shield(self._binding)

    def _bind(self) -> None:
        descriptions = {node: [each.description for each in members] for node, members in self._describers.items()}
        earlier, self.bound = self.bound, bind(self.plan, descriptions, self.bound)
        self._used = None
        for node, members in self.bound.nodes.items():
            known = set(map(id, earlier.nodes.get(node, ())))
            for index, each in enumerate(members):
                if id(each) not in known:
                    self._tell(node, index, each)
        self._show_unseen(
            [name for members in self.bound.nodes.values() for each in members for name in each.bound.unseen]
        )

    def _tell(self, node: Node, index: int, each: BoundNode) -> None:
        for topic, warning in each.bound.warnings.items():
            if (node, topic) not in self._said:
                self._said.add((node, topic))
                log.warning("%s", warning)
        if node in self._describers:
            self._describers[node][index].widen(each.outputs[0])
        elif running := self._running[node].get(each.inputs[0].key if node.per_member else ()):
            with working_for(node.title):
                running.rebind(each)
            for feed, schema in zip(running.outputs, each.outputs, strict=True):
                feed.widen(schema)

    def _show_unseen(self, names: Sequence[str]) -> None:
        if not names:
            return self._unseen.clear()
        reason = f"no record has had {listed(dict.fromkeys(names))} yet, so that counts as null"
        remedy = say("Check the spelling. If it is still to come, declare it with {--type}.")
        if (self.plan.nodes[0], reason) not in self._said:
            self._said.add((self.plan.nodes[0], reason))
            log.warning("%s. %s", reason, remedy)
        return self._unseen.show(Obstacle("unseen", reason, remedy, logged=False))

    # Starting nodes

    def _start(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            feeds = [feed for index in range(len(node.inputs)) for feed in self._feeds[node][index]]
            if node in self._describers:
                for each in self._describers[node]:
                    each.read_from(feeds)
                    if not each.description.is_pattern:
                        self._offer(Port(node), each)
            elif not node.per_member:
                self._start_node(node, self.bound.nodes[node][0], (), feeds)

    def _start_node(self, node: Node, bound: BoundNode, member: PartName, feeds: Sequence[Feed]) -> None:
        assert isinstance(node, WorkNode)
        with working_for(node.title):
            running = self._running[node][member] = node.start(self._context(node), bound, feeds)
        for output, feed in enumerate(running.outputs):
            self._offer(Port(node, output), feed)

    def _offer(self, port: Port, feed: Feed) -> None:
        """Give a feed to each of its readers."""
        nodes = [(node, index, self.plan.inputs_of(node)[index]) for node, index in self.plan.readers[port.node]]
        readers = [
            each for each in (*nodes, *((None, *each) for each in enumerate(self.plan.outputs))) if each[2] == port
        ]
        state = self._state if port.node.resumes else Scope()
        scopes = [
            (state if not node or node.resumes else Scope()).under("branches", *own.reader) for node, _, own in readers
        ]
        for (node, index, _), own in zip(
            readers, branches(self._run, feed, scopes) if len(readers) > 1 else [feed], strict=True
        ):
            if node is None:
                self.outputs[index] = own
                continue
            self._feeds[node][index].append(own)
            own.channel.count_with(partial(self._counts_of(node).take, index))
            if node.per_member:
                bound = next(each for each in self.bound.nodes[node] if each.inputs[0].key == own.key)
                self._start_node(node, bound, own.key, [own])
            elif running := self._running[node].get(()):
                with working_for(node.title):
                    running.admit(own)
