"""Giving a time join's inputs their keys, and bringing them into time order."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from streammerge.errors import UsageError, shown
from streammerge.operations.inputs.input import Input
from streammerge.operations.inputs.intake import Horizon
from streammerge.operations.inputs.keying import Keying, key_names, locate, uses_columns
from streammerge.operations.join.options import JoinOptions
from streammerge.operations.join.pairs import Pairing
from streammerge.operations.join.time.asof import AsofJoin
from streammerge.operations.join.time.operator import TimeJoin
from streammerge.operations.join.time.side import Side
from streammerge.operations.join.time.within import WithinJoin
from streammerge.operations.merge.late import Lateness
from streammerge.operations.merge.window import Window, reorder
from streammerge.operations.sort.sorter import Sorter, sort
from streammerge.operations.step import Step
from streammerge.records.keys.matching import MatchKeyer
from streammerge.records.keys.time_keys import TimeKeyer
from streammerge.records.schema.layout import Layout
from streammerge.records.schema.scalars import SECOND
from streammerge.records.schema.types import Type
from streammerge.runtime.channel import Channel, any_ready

_NEED_NOT_WAIT = "Check what writes to it, or let its time run on with --idle-timeout."
_TOO_FAR = "Correct the sender's clock. If the time counts milliseconds, give it the type datetime(epoch-ms)."


class Timing:
    def __init__(self, step: Step[JoinOptions]) -> None:
        self._step, self._options, times = step, step.settings, step.settings.times
        assert times
        self.times = times
        columns = all(uses_columns(time, step.inputs) for time in times)
        self.keys = Keying(step.scope.under("time"), "order", times[0], columns=columns)
        self._operator: TimeJoin | None = None
        self._keyings: dict[Input, str] = {}
        options = self._options
        for feed in (
            feed for feed in step.inputs if feed.traits.as_paired and options.in_order and not options.lateness
        ):
            raise UsageError(
                f"{shown(feed.name)} gives each pair as soon as it has it, and so not in time order.",
                "Give this join a --lateness that is at least as long as the range of the earlier one.",
            )
        step.traits = replace(step.traits, as_paired=step.channel.live and options.in_order and not options.asof)

    async def do_without_silent_input(self, needed: Sequence[Input]) -> None:
        """An input that is silent for its idle timeout is not waited for, unless a header has `needed` its fields."""
        stages, loop = self._step.stages, asyncio.get_running_loop()
        deadline = math.inf
        while silent := [
            each for each in stages if not (each.known.settled or each.feed.layout or each.feed.channel.ready)
        ]:
            if len(silent) == 1:
                deadline = min(deadline, loop.time() + (self._options.idle_timeout or 0))
            if loop.time() >= deadline and silent[0].feed.channel.silent_since is not None:
                return None if silent[0] in needed else silent[0].assume(silent[0].surveyor.uses.keys)
            timeout = None if deadline == math.inf else max(deadline - loop.time(), 0.01)
            await any_ready([each.feed.channel for each in silent], timeout=timeout)
        return None

    def attach(self) -> None:
        """Each intake has the keyer of its key by now, if there is one."""
        step, options = self._step, self._options
        try:
            self.keys.settle(list(zip(step.stages, self.times, strict=True)))
        except UsageError as error:  # whose remedy is for a key, if it is about a notation
            if all(
                locate(key_names(time)[0], each.layout or Layout())[0]
                for each, time in zip(step.stages, self.times, strict=True)
            ):
                error.remedy = self._give_its_notation()
            raise
        self._check_type()
        families: set[bool] = set()
        for input, time in zip(step.stages, self.times, strict=True):
            intake, of_key = input.intake, (input.intake.keyer, input.intake.keying, input.settle)
            self.keys.attach(input, time, checks_order=options.in_order and not options.lateness, max_future=None)
            assert intake.keyer and (of_key[0] is None or isinstance(of_key[0], MatchKeyer))
            self._keyings[input] = intake.keying
            intake.keyer, intake.keying = (
                TimeKeyer(intake.keyer, of_key[0], options.in_order, families),
                of_key[1] + intake.keying,
            )
            intake.slack = 0.5  # less than any disorder, so that just a null time stays behind the record before it
            input.settle = _both(of_key[2], input.settle)
            if options.in_order and input.feed.traits.forgiving:
                intake.horizon = Horizon(step.requirements.options.max_future, False, lambda: True, _TOO_FAR)

    def _give_its_notation(self) -> str:
        name = shown(key_names(self.times[0])[0])
        return (
            f"Give its notation, as in --type '{name}=datetime(%d/%m/%Y %H:%M)', date(%m/%d/%Y) or datetime(epoch-ms)."
        )

    def _check_type(self) -> None:
        for comparison in self.keys.comparisons:
            if comparison.type and comparison.type.family not in ("number", "date", "time"):
                if not (comparison.untyped and self._step.traits.forgiving):
                    name = key_names(self.times[0])[0]
                    raise UsageError(
                        f"the time {shown(name)} is {comparison.type}, not a datetime, a date or a number of seconds.",
                        self._give_its_notation(),
                    )
                comparison.type = None
            elif comparison.type and comparison.type.kind == "float":  # whose keys do not give their values back
                comparison.type = Type("decimal")
            elif (
                comparison.type and comparison.type.kind == "date" and not comparison.untyped
            ):  # the other may have times
                comparison.type = replace(comparison.type, kind="datetime")

    def operator(self, pairing: Pairing) -> TimeJoin:
        step, options = self._step, self._options
        sides = [
            input.scope.keep("held", Side(input, self._in_time_order(input), self._keyings[input]))
            for input in step.stages
        ]
        shared = sides, pairing, Lateness(options.late, step.run.counters, "--lateness"), options.idle_timeout
        if options.within and not options.asof:
            self._operator = WithinJoin(*shared, options.within)
        else:
            self._operator = AsofJoin(*shared, options.within.high if options.within else None)
        return step.scope.keep("time join", self._operator)

    def _in_time_order(self, input: Input) -> Channel:
        run, options, channel, keyer = self._step.run, self._options, input.channel, input.intake.keyer
        assert keyer
        if not options.in_order:
            channel = run.channel(input.feed.name)
            run.spawn(sort([input.channel], channel, Sorter(run, run.budget.sort_memory // 2)), channel)
        elif options.lateness:
            channel = input.next_channel()
            channel.reorders = True
            window = Window(channel, input, lambda: keyer, 0, round(options.lateness * SECOND))
            run.spawn(reorder(input.scope.keep("window", window), run, options.idle_timeout), channel)
        run.starvation.watch(channel, _NEED_NOT_WAIT)
        run.starvation.behind.add(channel)
        return channel

    def holdings(self) -> dict[str, Any]:
        if not (operator := self._operator):
            return {}
        is_date = any(each.type and each.type.family == "date" for each in self.keys.comparisons)
        sides = [
            {"held": len(side), "time": _spelt(time, is_date=is_date)}
            for side, time in zip(operator.sides, operator.reached, strict=True)
        ]
        return {"held": sum(map(len, operator.sides)), "sides": sides}


def _both(first: Callable[[], Awaitable[None]], second: Callable[[], Awaitable[None]]) -> Callable[[], Awaitable[None]]:
    async def settle() -> None:
        await first()
        await second()

    return settle


def _spelt(time: float, *, is_date: bool) -> str | float | None:
    if not -(2**62) < time < 2**66:
        return None
    if not is_date:
        return time / SECOND
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=time // 1000)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
