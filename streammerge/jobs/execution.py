"""Running a plan into its outputs. The library, the commands and the daemon all do it here.

A checkpoint holds every output between two writes, and at that one instant takes the snapshot of every part. Then,
in order: the outputs are prepared, the checkpoint is stored, and the outputs are committed. A run without state has
the same checkpoint at its end, and stores nothing, so all its outputs appear or none does.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, AsyncExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

from streammerge.connectors.connector import OutputSpec
from streammerge.connectors.files.encoded import EncodedSink
from streammerge.connectors.pump import Pump
from streammerge.connectors.reports import keep_rejects, report_sink
from streammerge.connectors.sink import OutputContext, never_complete
from streammerge.errors import Error, shown
from streammerge.formats.names import FORMATS
from streammerge.formats.output_quoting import OutputQuoting
from streammerge.jobs.hold_ups import HoldUps
from streammerge.operations.select.needs import needs_of
from streammerge.operations.select.plan import SelectPlan
from streammerge.runtime.blame import working_for
from streammerge.runtime.counters import Document, Summary
from streammerge.runtime.feed import Delivery, Feed, Later, Plan, Requirements, Started
from streammerge.runtime.run import Run
from streammerge.runtime.state import Scope
from streammerge.runtime.threads import to_the_end

_BREATH = 0.02  # between checkpoints that are asked for early
Save = Callable[[list[Any], Summary | None], Awaitable[None]]


class Store(Protocol):
    """Where a job with state keeps its checkpoints."""

    @property
    def stale(self) -> bool:
        """Whether anything has changed since the last checkpoint."""

    def cut(self) -> AbstractContextManager[Save]:
        """Take a snapshot now. Gives what stores it, with the outputs' states and the summary of a finished job."""

    async def release(self) -> None:
        """The outputs have been committed, so let go of what only the checkpoint before needed."""


class Execution:
    """The stages are `wire`, `open`, `drain` and `finish`. A caller that reads the feeds itself has no outputs."""

    def __init__(self, run: Run, outputs: Sequence[OutputSpec] = (), state: Scope | None = None) -> None:
        self.run = run
        self.feeds: Sequence[Feed] = ()
        self.pumps: list[Pump] = []
        self.hold_ups = HoldUps(run, pumps=self.pumps)
        self.store: Store | None = None
        self._outputs, self._state = outputs, state or Scope()
        self._named = [output.settings.format(output.options) for output in outputs]
        self._demands: dict[tuple[int, ...], tuple[Later[str | None], Later[Delivery]]] = {}  # by the outputs' indices
        self._preview = False
        self._turn = asyncio.Lock()
        self._committed: set[Pump] = set()
        if run.folder:
            run.places.reserve_state(run.folder)
        for output in outputs:
            if path := output.settings.path_in(output.folder):
                is_numbered = getattr(output.settings, "roll", None) or run.options.cluster
                run.places.reserve(path, routed=bool(run.folder), n_is_field=not is_numbered)
        self._documents: list[tuple[EncodedSink, Document]] = []  # which are written at the end
        if run.options.summary:
            self._documents.append((report_sink(run, run.options.summary), _as_json))

    @property
    def endless(self) -> bool:
        """Whether records must be written as they come, since there may be no end to wait for."""
        followed = (source.options and source.options.follow for source in self.hold_ups.sources())
        return any(feed.traits.never_ends for feed in self.feeds) or any(followed)

    async def wire(self, plan: Plan, saved: Sequence[Any] = (), *, preview: bool = False) -> None:
        """Start the plan and make the sinks, whose last states are `saved`.

        Whatever can be refused without a record is, and nothing is written.
        """
        run, cluster = self.run, None
        keep_rejects(run, run.options.rejects, preview=preview)
        if run.options.cluster:
            from streammerge.cluster.entry import ClusterPlan

            cluster = ClusterPlan(plan, run, self._outputs)
        elif not preview:  # a cluster's inputs and outputs are its workers' to read and write
            run.spawn(self.hold_ups.report())
        self._state.keep("counters", run.counters)
        self._preview = preview
        requirements = self._requirements(range(len(self._outputs)))
        self.feeds = await (cluster if cluster and not preview else plan).start(run, requirements)
        self.hold_ups.feeds = self.feeds
        self._documents += [(report_sink(run, path, "html"), page) for path, page in run.pages]
        if any(output.options.selects for output in self._outputs):
            self.feeds = [await self._selected(index, feed) for index, feed in enumerate(self.feeds)]
        self._state.under("inputs").refuse_unclaimed()
        endless = self.endless
        for index, (output, feed) in enumerate(zip(self._outputs, self.feeds, strict=False)):
            if feed.traits.never_ends and not output.settings.can_continue(output.options):
                raise never_complete(output.name)
            quoting = OutputQuoting(output.options.quote, feed.first_is_unquoted)
            self._state.under("quoting").keep(str(index), quoting)
            state = saved[index] if index < len(saved) else None
            context = OutputContext(
                run,
                output.name,
                output.options,
                output.folder,
                endless,
                bool(self._state),
                state,
                quoting,
                feed.traits.forgiving,
            )
            make = cluster.sink if cluster and cluster.writes and not preview else output.connector.load("sink")
            pump = Pump(run, feed, make(output.settings, context))
            self.pumps.append(self._state.under("outputs").keep(str(index), pump))
        run.watched = not self.pumps or not all(pump.sink.appears_at_end for pump in self.pumps)

    def _requirements(self, outputs: Sequence[int], *, selected: bool = True) -> Requirements:
        """Of these outputs together, and if they are `selected`, of their selections."""
        if not self._outputs:
            return Requirements(self.run.options, Later.of(None), delivery=Later.of(Delivery(typed=True)))
        format, delivery = self._demands.setdefault(tuple(outputs), (Later(), Later()))
        plain = Requirements(self.run.options, format, self._state, preview=self._preview, delivery=delivery)
        selections = {(each.where, each.columns): each for each in (self._outputs[index].options for index in outputs)}
        needs = [needs_of(each, plain) for each in selections.values()] if selected else [plain]
        computed, picks = frozenset().union(*(each.computed for each in needs)), all(each.picks for each in needs)
        direct = selected and all(each.columns is None for each in selections.values())
        return replace(plain, computed=computed, picks=picks, direct=direct, for_outputs=self._requirements)

    async def _selected(self, index: int, feed: Feed) -> Feed:
        if not (output := self._outputs[index]).options.selects:
            return feed
        plan = SelectPlan(Started([feed]), output.options, ("outputs", str(index)))
        with working_for(f"output {shown(output.name, 400)}" * (len(self._outputs) > 1)):
            return (await plan.start(self.run, self._requirements([index], selected=False)))[0]

    async def open(self) -> None:
        """Connect the outputs, and take each back to its saved state."""
        for sink in [*(pump.sink for pump in self.pumps), *(sink for sink, _ in self._documents)]:
            self.run.cleanup.push_async_callback(sink.abort)
            await sink.open(sink.context.saved)

    def begin(self) -> None:
        self.run.begin([feed.channel for feed in self.feeds])

    async def formats(self) -> list[str]:
        """Let the records flow, and give each output's format, which may be that of an input."""

        async def settle() -> None:
            for named, feed in zip(self._named, self.feeds, strict=True):
                formats.append(named or await _inherited_format(feed.formats))
            # A step must suit the most demanding of the outputs that its records go to.
            for outputs, (format, delivery) in self._demands.items():
                known, sinks = [FORMATS[formats[n]] for n in outputs], [self.pumps[n].sink for n in outputs]
                typed, binary = any(each.typed for each in known), any(each.binary for each in known)
                at_end, in_parts = all(sink.appears_at_end for sink in sinks), all(sink.widens for sink in sinks)
                delivery.set(Delivery(typed, binary, at_end, in_parts, any(each.marks for each in known)))
                format.set(max(known, key=lambda each: (each.binary, each.header)).name)

        formats: list[str] = []
        self.begin()
        settling = self.run.spawn(settle())
        planning = self.run.spawn(self.feeds[0].planned())  # an input's failure ends this, though the first be silent
        for task in (await asyncio.wait([settling, planning], return_when=asyncio.FIRST_COMPLETED))[0]:
            task.result()
        await settling
        return formats

    async def drain(self, interval: float = 1.0) -> None:
        """Move every record to the outputs. Meanwhile a job that can go on from checkpoints takes them."""

        async def pump_all() -> None:
            pairs = zip(self.pumps, await self.formats(), strict=True)
            tasks = [self.run.spawn(pump.pump(format)) for pump, format in pairs]
            for task in (await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION))[0]:
                task.result()

        periodic = self._state or (self.endless and not self.run.folder)
        await self.run.race(pump_all(), *([self._keep_up(interval)] if periodic else []))

    def end_outputs(self) -> None:
        """Stop a run that has no state, after the records that the outputs have been given."""
        self.run.stopped = True
        for feed in self.feeds:
            feed.channel.end()
        for format in {format for feed in self.feeds for format in feed.formats}:
            format.set(None)

    async def finish(self) -> Summary:
        """Take the last checkpoint, which publishes the outputs and the reports. Nothing is written after it."""
        await self._turn.acquire()
        for pump in self.pumps:
            await pump.turn.acquire()
        with self._cut() as save:
            summary = self.run.counters.summary()
            if failure := await self._failure():
                raise failure
            for pump in self.pumps:
                await pump.end()
            states = [await pump.call(pump.sink.prepare()) for pump in self.pumps]
            await self._prepare_reports(summary)
            with nullcontext() if self._state else self._naming_published():  # with state, the next run completes it
                await self._publish(states, save, summary)
        self.run.report()
        return summary

    async def checkpoint(self) -> None:
        async with self._turn, AsyncExitStack() as turns:
            for pump in self.pumps:
                await turns.enter_async_context(pump.turn)
            with self._cut() as save:
                if await self._failure():
                    return
                states = [await pump.call(pump.sink.prepare()) for pump in self.pumps]
                if all(pump.sink.overlaps for pump in self.pumps):
                    await turns.aclose()
                await self._publish(states, save, None)

    def _cut(self) -> AbstractContextManager[Save | None]:
        return self.store.cut() if self.store else nullcontext()

    async def _failure(self) -> BaseException | None:
        await asyncio.sleep(0)  # a part that failed half way through a step is known to have by now
        return self.run.failure

    async def _prepare_reports(self, summary: Summary) -> None:
        for file in self.run.rejects.files.values():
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
            if summary:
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
                error.problem += f" Already published: {names}."
                error.remedy = f"{error.remedy} Mind that another run may write to those outputs again.".lstrip()
            raise

    async def _keep_up(self, interval: float) -> None:
        """Take a checkpoint each `interval` in which something has changed, and sooner when one is wanted."""
        wanted, sinks = self.run.checkpoint_wanted, [pump.sink for pump in self.pumps]
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(interval):
                    await wanted.wait()
            may_go = wanted.is_set() or not any(sink.defers for sink in sinks)
            wanted.clear()
            if any(sink.due for sink in sinks) or (may_go and self.store and self.store.stale):
                await self.checkpoint()
            await asyncio.sleep(_BREATH)


def _as_json(summary: Summary) -> bytes:
    return json.dumps(summary, indent=2).encode() + b"\n"


async def _inherited_format(formats: Sequence[Later[str | None]]) -> str:
    """That of the first input that has one."""
    for index, later in enumerate(formats):
        if format := await later.get():
            if format == "log" and {await other.get() for other in formats[index:]} - {"log", None}:
                return "jsonl"  # log text cannot hold the other inputs' fields
            return "csv" if FORMATS[format].binary or not FORMATS[format].encoder else format
    return "csv"
