"""Why a run is held up, and what to do about it. The status, the page, the metrics and the log all say this.

Each input and output is given one cause, the deepest that is known: an input that is waited for because all its
records are rejected is `rejecting`, not `waiting`. A full journal is an effect, so it takes its remedy from its cause.
"""

import asyncio
import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, get_args

from streammerge.connectors.pump import Pump
from streammerge.describing.input import Input
from streammerge.errors import listed, shown
from streammerge.messages import say
from streammerge.options.urls import public
from streammerge.options.values import size_text
from streammerge.plan.description import Pace
from streammerge.records.faults import FAULTS
from streammerge.runtime.channel import Channel
from streammerge.runtime.counts import InputCounts
from streammerge.runtime.environment import Environment
from streammerge.runtime.nodes import Gap
from streammerge.runtime.obstacles import Cause, Obstacles
from streammerge.runtime.starvation import CHECK_THE_SENDER
from streammerge.structs import dataclass

if TYPE_CHECKING:  # a merge of Python objects loads no parser
    from streammerge.connectors.journal.journal import Journal

log = logging.getLogger("streammerge")
_CAUSES: Sequence[Cause] = get_args(Cause)  # the gravest first
_A_MOMENT = 1.0
_LOGGED_AFTER = 10.0
_LOGGED_AGAIN_AFTER = 600.0  # without it, so that a hold-up which comes and goes does not fill the log
_LOGGED_AT_ONCE = 3


@dataclass(frozen=True)
class HoldUp:
    """It is the whole run's if it names no input, output or step."""

    cause: Cause
    problem: str  # it stays the same while the hold-up lasts, so it has no count or time in it
    remedy: str
    input: str | None = None
    output: str | None = None
    seconds: float = 0  # that it has lasted; if its cause does not know, since it was first found
    logged: bool = True
    step: str | None = None

    @property
    def identity(self) -> tuple[object, ...]:
        return self.cause, self.input, self.output, self.step


class HoldUps:
    def __init__(
        self,
        env: Environment,
        inputs: Callable[[], Sequence[Input]],
        pumps: Sequence[Pump] = (),
        gap: Callable[[], Gap | None] = lambda: None,
        steps: Callable[[], Mapping[str, tuple[str, Sequence[str]]]] = dict,
    ) -> None:
        """`steps` gives, by the name of its channel, each step and the inputs behind it."""
        self.pumps, self.gap, self._steps = pumps, gap, steps
        self._env, self._run, self._inputs = env, env.run, inputs
        self._now = asyncio.get_running_loop().time
        self._found_at: dict[object, float] = {}
        self._progress, self._progress_at = 0, self._now()
        self._missing: int | None = None  # the first number of the last gap
        self._missing_at = 0.0

    def sources(self) -> list[Input]:
        """Of the files that have had one name, the latest stands for all."""
        return list({input.name: input for input in self._inputs() if input.id.number >= 0}.values())

    def counts(self, source: Input) -> InputCounts:
        return self._env.inputs.of(source.id)

    def queues(self) -> Callable[[Channel], list[Channel]]:
        """Gives a channel, and those between it and the operator that reads it."""
        stages = {each.upstream: each for each in self._run.starvation.inputs}

        def of(channel: Channel) -> list[Channel]:
            channels = [channel]
            while channels[-1] in stages:
                channels.append(stages[channels[-1]])
            return channels

        return of

    def find(self) -> list[HoldUp]:
        """What holds the run up now, the gravest first."""
        return list(map(self._worded, self._found()))

    def _worded(self, hold_up: HoldUp) -> HoldUp:
        word = partial(self._env.wording.spelt, about=hold_up.input)
        return replace(hold_up, problem=word(hold_up.problem), remedy=word(hold_up.remedy))

    def _found(self) -> list[HoldUp]:
        sources = self.sources()
        found = [*self._of_outputs(), *filter(None, map(partial(self._of_input, self.queues()), sources))]
        found += self._waits(sources, explained={each.input for each in found})
        found = sorted(filter(_is_noticeable, found), key=_gravity)
        full = [journal for journal in map(journal_of, sources) if journal and journal.full]
        found += [_full_journal(journal, found, self._run.starvation.lasting(_A_MOMENT)) for journal in full]
        now = self._now()
        self._found_at = {each.identity: self._found_at.get(each.identity, now) for each in found}
        timed = [replace(each, seconds=each.seconds or now - self._found_at[each.identity]) for each in found]
        return sorted(timed, key=_gravity)

    async def report(self) -> None:
        """Log each hold-up that lasts. This goes on for as long as the run does."""
        logged: dict[object, float] = {}  # with when each was last seen
        while True:
            await asyncio.sleep(_A_MOMENT)
            now = self._now()
            logged = {identity: seen for identity, seen in logged.items() if now - seen < _LOGGED_AGAIN_AFTER}
            lasting = [each for each in self._found() if each.logged and each.seconds >= _LOGGED_AFTER]
            _log([self._worded(each) for each in lasting if each.identity not in logged])
            logged |= {each.identity: now for each in lasting}

    def _of_outputs(self) -> Iterator[HoldUp]:
        yield from filter(None, (_met(each, "") for each in (self._env.obstacles, self._env.notices)))
        for pump in self.pumps:
            name = pump.sink.context.name
            if pump.calls and (own := _met(pump.obstacles, f"cannot write to {_named(name, 'stdout')}: ")):
                yield replace(own, output=name)

    def _of_input(self, queues: Callable[[Channel], list[Channel]], source: Input) -> HoldUp | None:
        name, counts, journal = _named(source.name), self.counts(source), journal_of(source)
        if source.channel.done:
            return None
        if journal and journal.disk_full:
            problem = f"the senders of {name} are held back: the disk was full at the last write to its journal."
            return HoldUp("disk_full", problem, f"Free some space for {_named(str(journal.folder))}.", source.name)
        if own := _met(source.obstacles, f"cannot read {name}: "):
            return replace(own, input=source.name)
        unchecked = sum(map(len, queues(source.channel)[:2]))
        if source.channel.live and counts.rejects.rejects_everything(counts.read, unchecked):
            meaning, remedy = FAULTS[counts.rejects.latest[-1].kind]
            file = _named(public(self._env.rejects.path_for(counts.id) or ""))
            problem = f"every record that {name} now gives is rejected, the latest because {meaning}."
            return HoldUp("rejecting", problem, say("{} The reasons are in {}.", remedy, file), source.name)
        return None

    def _waits(self, sources: Sequence[Input], explained: Collection[str | None]) -> Iterator[HoldUp]:
        """The inputs that have nothing to give, and no other cause for it."""
        starvation, gap = self._run.starvation, self.gap()
        having = {channel.name for channel in starvation.inputs if len(channel)}
        waits = {name: wait for name, wait in starvation.lasting(0).items() if wait.remedy and name not in having}
        stalled = self._stalled(sources)
        if gap:
            numbers = f"number {gap[0]}" if gap[0] == gap[1] else f"numbers {gap[0]} to {gap[1]}"
            who = f"which may yet come from {listed(waits, 3)}" if waits else "which every input has gone past"
            who = "of one of its values" if gap.of_one_value else who
            remedy = say("Send what is missing, or go on without it with {--gap-timeout}.")
            if gap[0] != self._missing:
                waited = max((wait.seconds for wait in waits.values()), default=0)
                self._missing, self._missing_at = gap[0], self._now() - waited
            seconds = self._now() - self._missing_at
            yield HoldUp("gap", f"waiting for the sequence {numbers}, {who}.", remedy, seconds=seconds)
        elif waits and (having or any(each.awaited_since is not None for each in starvation.behind)):
            for name, (seconds, advice) in waits.items():
                if name not in explained:
                    problem = f"waiting for {_named(name)}, while other inputs have data."
                    yield self._of_quiet(HoldUp("waiting", problem, advice or "", name, seconds=seconds))
        elif stalled:
            for source in filter(_is_due, sources):
                if source.name not in explained and (source.name in waits or not waits):
                    problem = f"waiting for {_named(source.name)}, which has not ended and gives nothing."
                    remedy = CHECK_THE_SENDER if source.channel.live else "Check the disk or the server that it is on."
                    yield HoldUp("silent", problem, remedy, source.name, seconds=stalled)
        for name in starvation.idle():
            if name not in explained:
                problem = f"going on without {_named(name)}, which is idle. What it gives next may be late."
                yield self._of_quiet(
                    HoldUp("idle", problem, "If it should have records, check what writes to it.", name)
                )

    def _of_quiet(self, hold_up: HoldUp) -> HoldUp:
        """What an operator waits for may be a step, to which nobody writes."""
        if not (found := self._steps().get(hold_up.input or "")):
            return hold_up
        step, inputs = found
        problem = hold_up.problem.replace(_named(hold_up.input or ""), f"the step {shown(step)}", 1)
        remedy = f"It reads {listed(inputs, 3)}, and may hold those records back or filter them out."
        if hold_up.cause == "waiting":
            remedy = say("{} Check that, or let its reader go on without it with {--idle-timeout}.", remedy)
        return replace(hold_up, problem=problem, remedy=remedy, input=None, step=step)

    def _stalled(self, sources: Sequence[Input]) -> float:
        """For how long nothing has come in, while the outputs have had nothing to write."""
        run, now = self._run, self._now()
        progress = sum(counts.bytes_read + counts.read + counts.rejected for counts in map(self.counts, sources))
        progress += sum(channel.pushed for channel in run.outputs)
        writing = any(map(len, run.outputs)) or any(pump.in_hand for pump in self.pumps)
        if progress != self._progress or writing or not run.begun.is_set():
            self._progress, self._progress_at = progress, now
        return now - self._progress_at


def journal_of(source: Input) -> "Journal | None":
    return getattr(source, "journal", None)


def _is_due(source: Input) -> bool:
    """It is being read, and is expected to end. A followed file, a sender or a caller may be quiet for long."""
    channel, declared = source.channel, source.declared()
    return not (
        declared.pace > Pace.PIPED
        or declared.objects
        or source.deferred
        or channel.ended
        or channel.error
        or channel.full
    )


def _met(obstacles: Obstacles, opening: str) -> HoldUp | None:
    if not (latest := obstacles.latest()):
        return None
    met, seconds = latest
    return HoldUp(met.cause, say("{}{}.", opening, met.reason), met.remedy, seconds=seconds, logged=met.logged)


def _full_journal(journal: "Journal", others: Sequence[HoldUp], awaited: Collection[str]) -> HoldUp:
    problem = (
        f"the journal of {_named(journal.name)} is full ({size_text(journal.quota)}), so its senders are held back."
    )
    # An input's own trouble comes first. Another input's matters only if the operation is waiting for that one.
    stopping = [each for each in others if each.cause not in ("idle", "stale", "unseen")]
    own = [each for each in stopping if each.input == journal.name and each.cause != "rejecting"]
    shared = [each for each in stopping if each.input is None or each.input in awaited]
    if root := next(iter(own + shared), None):
        return HoldUp("journal_full", say("{} The cause: {}", problem, root.problem), root.remedy, journal.name)
    remedy = "They send faster than the job goes. Slow them down, or raise max_journal to take a longer burst."
    return HoldUp("journal_full", problem, remedy, journal.name)


def _log(news: Sequence[HoldUp]) -> None:
    for each in news[:_LOGGED_AT_ONCE]:
        level = logging.INFO if each.cause == "idle" else logging.WARNING  # the user has asked for that
        log.log(level, "%s It has been so for %.0f s. %s", each.problem, _LOGGED_AFTER, each.remedy)
    if more := [each for each in news[_LOGGED_AT_ONCE:] if each.cause != "idle"]:
        log.warning("also held up: %s.", listed(each.input or each.output or each.step or "the job" for each in more))


def _is_noticeable(hold_up: HoldUp) -> bool:
    """A healthy run waits for its inputs and outputs all the time, for a moment each."""
    return hold_up.seconds >= _A_MOMENT or hold_up.cause not in ("blocked", "gap", "waiting", "silent")


def _gravity(hold_up: HoldUp) -> int:
    return _CAUSES.index(hold_up.cause)


def _named(name: str, dash: str = "stdin") -> str:
    return dash if name == "-" else shown(name, 400)
