"""Bringing a time join's inputs into time order, and making its operator."""

from datetime import UTC, datetime, timedelta
from typing import Any

from streammerge.messages import say
from streammerge.operations.inputs.input import StepInput
from streammerge.operations.join.options import JoinOptions
from streammerge.operations.join.pairs import Pairing
from streammerge.operations.join.time.asof import AsofJoin
from streammerge.operations.join.time.operator import TimeJoin
from streammerge.operations.join.time.reach import Reach
from streammerge.operations.join.time.side import Side
from streammerge.operations.join.time.within import WithinJoin
from streammerge.operations.merge.late import Lateness
from streammerge.operations.merge.window import Window
from streammerge.operations.sort.sorter import Sorter, sort
from streammerge.operations.step import Step
from streammerge.records.schema.scalars import SECOND
from streammerge.runtime.channel import Channel

_NEED_NOT_WAIT = say("Check what writes to it, or let its time run on with {--idle-timeout}.")


class Timing:
    def __init__(self, step: Step[JoinOptions, Any], pairing: Pairing) -> None:
        self._step, self._keying, options = step, step.keys["time"], step.settings
        self._windows: list[Window] = []
        sides = [
            input.scope.keep("held", Side(input, self._in_time_order(input), self._keying.identity(index)))
            for index, input in enumerate(step.stages)
        ]
        shared = sides, pairing, Lateness(options.late, step.context.counts, say("{--lateness}")), options.idle_timeout
        self.operator: TimeJoin
        if options.within and not options.asof:
            self.operator = WithinJoin(*shared, options.within)
        else:
            self.operator = AsofJoin(*shared, Reach.of(options.direction, options.within), step.scope)
        step.scope.keep("time join", self.operator)

    def _in_time_order(self, input: StepInput) -> Channel:
        run, options, channel, keyer = self._step.run, self._step.settings, input.channel, input.intake.keyer
        assert keyer
        if not options.in_order:
            channel = run.channel(input.feed.name)
            run.spawn(sort([input.channel], channel, Sorter(run, run.budget.sort_memory // 2)), channel)
        elif options.lateness:
            window = input.scope.keep("window", Window(input, keyer, 0, round(options.lateness * SECOND)))
            self._windows.append(window)
            run.spawn(window.reorder(options.idle_timeout), channel := window.output)
        run.starvation.watch(channel, _NEED_NOT_WAIT)
        run.starvation.behind.add(channel)
        return channel

    def holdings(self) -> dict[str, Any]:
        in_windows = list(map(len, self._windows)) or [0, 0]
        sides = [
            {"held": len(side) + waiting, "time": _spelt(time, is_date=self._keying.is_by_date)}
            for side, waiting, time in zip(self.operator.sides, in_windows, self.operator.reached, strict=True)
        ]
        return {"held": sum(map(len, self.operator.sides)) + sum(in_windows), "sides": sides}


def _spelt(time: float, *, is_date: bool) -> str | float | None:
    if not -(2**62) < time < 2**66:
        return None
    if not is_date:
        return time / SECOND
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=time // 1000)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
