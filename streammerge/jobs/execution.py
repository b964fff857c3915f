"""Running a plan into its outputs. The library, the commands and the daemon all do it here.

A checkpoint holds every output between two writes, and at that one instant takes the snapshot of every part. Then,
in order: the outputs are prepared, the checkpoint is stored, and the outputs are committed. A run without state has
the same checkpoint at its end, and stores nothing, so all its outputs appear or none does.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, AsyncExitStack, contextmanager, nullcontext, suppress
from functools import partial
from itertools import count, zip_longest
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, TypeVar

from streammerge.connectors.adapter import Adapter, format_of, uses_of
from streammerge.connectors.connector import OutputSpec
from streammerge.connectors.pump import Pump
from streammerge.connectors.reports import keep_rejects
from streammerge.connectors.sink import OutputContext, Sink, never_complete
from streammerge.describing.input import Input
from streammerge.errors import Error, shown
from streammerge.formats.output_quoting import OutputQuoting
from streammerge.jobs.documents import findings_behind, reports, summary_file
from streammerge.jobs.hold_ups import HoldUps
from streammerge.jobs.store import Save, Store
from streammerge.jobs.summary import Summarizer
from streammerge.operations.columns.node import selected
from streammerge.operations.step import Step, StepNode
from streammerge.options.wording import unrepeated_warnings
from streammerge.plan.binding import BoundPlan
from streammerge.plan.description import Pace
from streammerge.plan.nodes import Node, Plan, Port
from streammerge.runtime.counts import Counts, Summary
from streammerge.runtime.environment import Environment
from streammerge.runtime.feed import Feed
from streammerge.runtime.nodes import Gap
from streammerge.runtime.rejects import Rejects
from streammerge.runtime.state import Scope
from streammerge.runtime.threads import to_the_end
from streammerge.wiring.wiring import Reader, StartAgain, Surveys, Wiring

if TYPE_CHECKING:
    from streammerge.cluster.entry import Cluster

T = TypeVar("T")
_BREATH = 0.02  # between checkpoints that are asked for early


def reserve_outputs(env: Environment, outputs: Sequence[OutputSpec]) -> None:
    """Before anything looks for inputs, so that none is taken for one."""
    if env.options.summary:
        env.places.reserve(env.options.summary)
    if env.folder:
        env.places.reserve_state(env.folder)
    for output in outputs:
        if path := output.settings.path_in(output.folder):
            is_numbered = getattr(output.settings, "roll", None) or env.options.cluster
            env.places.reserve(path, routed=bool(env.folder), n_is_field=not is_numbered)


async def rewritten(
    env: Environment, ports: Sequence[Port], outputs: Sequence[OutputSpec] = (), *, is_checked: bool = False
) -> tuple[list[Port], list[OutputSpec]]:
    """The plan and its outputs, as the steps that look at their inputs first have changed them."""
    ends = list(zip_longest(ports, outputs))
    for node in Plan(tuple(ports)).nodes:
        if isinstance(node, StepNode) and node.operation.rewrite:
            ends = await resolve_name(node.operation.rewrite)(env, ends, node, is_checked=is_checked)
    return [port for port, _ in ends], [output for _, output in ends if output]


async def guessing_once(attempt: Callable[[Surveys | None], Awaitable[T]]) -> T:
    """Make an attempt that may go by samples. If one of those proves wrong, make another that goes by surveys."""
    with unrepeated_warnings() as start_again:
        try:
            return await attempt(None)
        except StartAgain as again:
            surveys = again.surveys
        start_again()
        return await attempt(surveys)


class Execution:
    """The stages are `wire`, `open`, `drain` and `finish`. A caller that reads the feeds itself has no outputs."""

    def __init__(
        self,
        env: Environment,
        ports: Sequence[Port],
        outputs: Sequence[OutputSpec] = (),
        state: Scope | None = None,
        store: Store | None = None,
        surveys: Surveys | None = None,
        *,
        has_steps: bool = False,
    ) -> None:
        self.env, self.run, self.store = env, env.run, store
        self.feeds: Sequence[Feed] = ()
        self.pumps: list[Pump] = []
        self.rejects = Rejects(env.rejects, Counts())  # of a caller that reads the feeds itself
        self._outputs, self._state = list(outputs), state or Scope()
        self._named = [output.settings.format(output.options) for output in outputs]
        self._cluster: Cluster | None = None
        self._turn = asyncio.Lock()
        self._committed: set[Pump] = set()
        self._documents = summary_file(env)
        ports = list(map(self._selected, count(), ports))
        for index, output in enumerate(outputs):
            if output.connector.ahead:
                ports[index], self._outputs[index] = output.connector.load("ahead")(ports[index], output)
        plan = Plan(tuple(ports))
        if env.options.cluster:
            from streammerge.cluster import entry

            self._cluster = entry.Cluster(env, plan, outputs)
            plan, surveys = self._cluster.plan, {}
        self.wiring = Wiring(env, plan, self._state, surveys)
        self.summarizer = Summarizer(self.wiring, self.pumps, has_steps=has_steps)
        self.hold_ups = HoldUps(env, self._inputs, self.pumps, self.gap, self.summarizer.steps_by_channel)

    def _inputs(self) -> list[Input]:
        return [each.input for each in self.wiring.inputs()]

    def _selected(self, index: int, port: Port) -> Port:
        if not self._outputs:
            return port
        output = self._outputs[index]
        title = f"output {shown(output.name, 400)}" if len(self._outputs) > 1 else ""
        return selected(port, output.options, ("outputs", str(index)), title=title)

    @property
    def endless(self) -> bool:
        """Whether records must be written as they come, since there may be no end to wait for."""
        sources = (
            source for index in range(len(self.wiring.plan.outputs)) for source in self.wiring.schema(index).sources
        )
        return any(each.pace == Pace.ENDLESS or (each.options and each.options.follow) for each in sources)

    @property
    def taken(self) -> int:
        """How many records a caller that reads the feeds itself has taken."""
        return sum(feed.channel.taken for feed in self.feeds) - self.rejects.counts.events["rejected"]

    def summary(self) -> Summary:
        written = sum(pump.written for pump in self.pumps) if self._outputs else self.taken
        return self.summarizer.summary(written + (self._cluster.coordinator.written if self._cluster else 0))

    def add_input(self, node: Node, port: Port) -> None:
        """Give a greedy merge that is running one more input."""

        async def add() -> None:
            self.keep_rejects(Plan((port,)).nodes)
            await self.wiring.add_input(node, port)

        self.wiring.running(node)[0].expect(starting := self.run.channel("an added input"))
        self.run.spawn(add(), starting)

    def gap(self) -> Gap | None:
        return next(filter(None, (each.gap() for each in self.wiring.running())), None)

    async def wire(self, saved: Sequence[Any] = (), *, may_start_again: bool = False) -> None:
        """Open the inputs, make the sinks, whose last states are `saved`, and start the nodes.

        Whatever can be refused without a record is, and nothing is written.
        """
        wiring, state = self.wiring, self._state
        self.keep_rejects(wiring.plan.nodes)
        state.keep("rejected", self.env.rejects)
        if not self._cluster:  # its inputs and outputs are its workers' to read and write
            self.run.spawn(self.hold_ups.report())
        await wiring.open()
        state.under("inputs").refuse_unclaimed()
        sinks = self._sinks(saved)
        rejects_are_files = not any(
            os.path.exists(path) and not os.path.isfile(path) for path in self.env.rejects.files
        )
        may_start_again &= rejects_are_files
        describing = wiring.describe(
            self._readers(sinks), lambda: may_start_again and not any(pump.has_published for pump in self.pumps)
        )
        self.feeds = wiring.start()
        if self._cluster:
            self._cluster.coordinator.follow(wiring, describing)
        state.keep("finished steps", self.summarizer)
        self._documents += reports(wiring, self._outputs)
        for index, (feed, sink) in enumerate(zip(self.feeds, sinks, strict=False)):
            self.pumps.append(pump := state.under("outputs").keep(str(index), Pump(feed, sink, self._named[index])))
            state.under("headers").keep(str(index), pump.adapter)

    async def check(self, saved: Sequence[Any] = ()) -> BoundPlan:
        """In the place of all the stages: bind the plan, and have each output refuse what it would before a record."""
        wiring = self.wiring
        await wiring.open()
        sinks = self._sinks(saved)
        describing = wiring.describe(self._readers(sinks))
        self.run.begin([])
        await describing
        for index, sink in enumerate(sinks):
            schema = wiring.schema(index)
            if (format := format_of(schema, self._named[index])) and not schema.silent:  # else it may grow
                adapter = self._state.under("headers").keep(
                    str(index), Adapter(Feed(schema, self.run.channel("")), sink, format)
                )
                sink.check(adapter.layout(format), format)
        if self._state and self.env.resumed:
            await self._restore_steps()
        return wiring.bound

    async def _restore_steps(self) -> None:
        """Each refuses what it cannot go on from. One that is still waiting for an input has nothing saved."""

        async def all_begun() -> None:
            for step in self.wiring.running():
                if (
                    isinstance(step, Step)
                    and step.scope
                    and not any(each.silent or (each.endless and not each.has_records) for each in step.schemas)
                ):
                    await step.has_begun.wait()

        self.wiring.start()
        await self.run.race(all_begun(), self.run.failed.wait())
        if self.run.failure:
            raise self.run.failure

    def keep_rejects(self, nodes: Iterable[Node]) -> None:
        for path in (self.env.options.rejects, *(node.limits.get("rejects") for node in nodes)):
            keep_rejects(self.env, path)

    def _readers(self, sinks: Sequence[Sink]) -> list[Reader]:
        if not self._outputs:  # Python tells numbers from text
            return [Reader(partial(uses_of, named="jsonl"))] * len(self.wiring.plan.outputs)
        return [
            Reader(partial(uses_of, named=named), not sink.appears_at_end)
            for named, sink in zip(self._named, sinks, strict=True)
        ]

    def _sinks(self, saved: Sequence[Any]) -> list[Sink]:
        endless, sinks = self.endless, []
        for index, output in enumerate(self._outputs):
            schema, node = self.wiring.schema(index), self.wiring.plan.outputs[index].node
            if schema.pace == Pace.ENDLESS and not output.settings.can_continue(output.options):
                raise never_complete(output.name)
            quoting = OutputQuoting(output.options.quote, partial(self._is_unquoted, node))
            counts = self._state.under("counts", "outputs").keep(str(index), Counts())
            context = OutputContext(
                self.env,
                output.name,
                output.options,
                output.folder,
                endless,
                bool(self._state),
                saved[index] if index < len(saved) else None,
                self._state.under("quoting").keep(str(index), quoting),
                schema.from_senders,
                counts,
                self.wiring.rejects_of(node, counts, -1 - index),
                partial(self._rejected_behind, node),
                partial(findings_behind, self.wiring, node),
            )
            make = self._cluster.sink if self._cluster and self._cluster.writes else output.connector.load("sink")
            sinks.append(make(output.settings, context))
        return sinks

    def _is_unquoted(self, node: Node) -> bool:
        """Of the first input behind it that has a layout."""
        return next((each.input.unquoted for each in self.wiring.inputs(node) if each.input.layout), False)

    def _rejected_behind(self, node: Node) -> int:
        return sum(self.wiring.counts.get(each, Counts()).events["rejected"] for each in self.wiring.plan.behind(node))

    async def open(self) -> None:
        """Connect the outputs, and take each back to its saved state."""
        for sink in [*(pump.sink for pump in self.pumps), *(sink for sink, _ in self._documents)]:
            self.run.cleanup.push_async_callback(sink.abort)
            await sink.open(sink.context.saved)

    def begin(self) -> None:
        self.run.begin([feed.channel for feed in self.feeds])

    async def drain(self, interval: float = 1.0) -> None:
        """Move every record to the outputs. Meanwhile a job that can go on from checkpoints takes them."""

        async def pump_all() -> None:
            self.begin()
            await self.run.gather([pump.pump() for pump in self.pumps])

        periodic = self._state or (self.endless and not self.env.folder)
        await self.run.race(pump_all(), *([self._keep_up(interval)] if periodic else []))

    def end_outputs(self) -> None:
        """Stop a run that has no state, after the records that the outputs have been given."""
        self.env.stop()
        for feed in self.feeds:
            feed.channel.end()

    async def finish(self) -> Summary:
        """Take the last checkpoint, which publishes the outputs and the reports. Nothing is written after it."""
        await self._turn.acquire()
        for pump in self.pumps:
            await pump.turn.acquire()
        with self._cut(is_last=True) as save:
            summary = self.summary()
            if failure := await self._failure():
                raise failure
            for pump in self.pumps:
                await pump.end()
            states = [await pump.call(pump.sink.prepare()) for pump in self.pumps]
            await self._prepare_reports(summary)
            with nullcontext() if self._state else self._naming_published():  # with state, the next run completes it
                await self._publish(states, save, summary)
        self.summarizer.report()
        return summary

    async def checkpoint(self) -> None:
        async with self._turn, AsyncExitStack() as turns:
            for pump in self.pumps:
                await turns.enter_async_context(pump.turn)
            with self._cut(is_last=False) as save:
                if await self._failure():
                    return
                states = [await pump.call(pump.sink.prepare()) for pump in self.pumps]
                if all(pump.sink.overlaps for pump in self.pumps):
                    await turns.aclose()
                await self._publish(states, save, None)

    def _cut(self, *, is_last: bool) -> AbstractContextManager[Save | None]:
        has_moved = any(each.has_taken_records for each in self.wiring.running())
        return self.store.cut(has_moved=has_moved, is_last=is_last) if self.store else nullcontext()

    async def _failure(self) -> BaseException | None:
        await asyncio.sleep(0)  # a part that failed half way through a step is known to have by now
        return self.run.failure

    async def _prepare_reports(self, summary: Summary) -> None:
        for file in self.env.rejects.files.values():
            await file.finish()
        for sink, document in self._documents:
            await sink.put([await self.run.compute(partial(document, summary))])
            await sink.end()

    async def _publish(self, states: list[Any], save: Save | None, summary: Summary | None) -> None:
        """`summary` is given at the end."""

        async def commit() -> None:
            for pump in sorted(self.pumps, key=lambda pump: not pump.sink.commits_first):
                await pump.call(pump.sink.commit())
                self._committed.add(pump)
            for sink, _ in self._documents if summary else ():
                await sink.commit()

        for pump in self.pumps:
            await pump.call(pump.sink.sync())
        if save and not self._state:  # a job that starts again after a crash has finished only once it has published
            if summary and self.store:
                await self.store.intend(summary)
                await to_the_end(commit())
            return await save(states, summary)
        if save:
            await save(states, None)
        await to_the_end(commit())
        return await self.store.release() if self.store else None

    @contextmanager
    def _naming_published(self) -> Iterator[None]:
        """Separate outputs cannot be committed in one step, so a failure that nothing foretold may come between two."""
        try:
            yield
        except Error as error:
            published = [pump.sink for pump in self.pumps if pump.sink.is_published(committed=pump in self._committed)]
            if names := ", ".join(shown(sink.context.name, 400) for sink in published):
                error.add(f"Already published: {names}.", "Mind that another run may write to those outputs again.")
            raise

    async def _keep_up(self, interval: float) -> None:
        """Take a checkpoint each `interval` in which something has changed, and sooner when one is wanted."""
        wanted, sinks = self.env.checkpoint_wanted, [pump.sink for pump in self.pumps]
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(interval):
                    await wanted.wait()
            may_go = wanted.is_set() or not any(sink.defers for sink in sinks)
            wanted.clear()
            if any(sink.due for sink in sinks) or (may_go and self.store and self.store.stale):
                await self.checkpoint()
            if self.run.failure and any(sink.awaits_checkpoint for sink in sinks):  # of which there will be no more
                raise self.run.failure
            await asyncio.sleep(_BREATH)
