"""A running job as `/status` gives it. Of a record it shows nothing."""

import os
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import field
from typing import TYPE_CHECKING, Any

from streammerge.describing.input import Input
from streammerge.jobs.execution import Execution
from streammerge.jobs.hold_ups import HoldUp, HoldUps, journal_of
from streammerge.jobs.job import Job
from streammerge.jobs.steps import StepSpec
from streammerge.jobs.wires import Wires
from streammerge.options.urls import is_url, public
from streammerge.records.faults import FAULTS
from streammerge.runtime.counts import InputCounts
from streammerge.runtime.environment import Environment
from streammerge.runtime.feed import Feed
from streammerge.structs import dataclass

if TYPE_CHECKING:
    from streammerge.daemon.keeper import Keeper

_MOST_REJECTS = 20


@dataclass
class Status:
    env: Environment
    hold_ups: HoldUps
    execution: Execution | None = None  # None for a stream of the library
    job: Job | None = None
    keeper: "Keeper | None" = None
    stage: str = "starting"
    started: float = field(default_factory=time.monotonic)

    def __call__(self) -> dict[str, Any]:
        run, job, keeper, now = self.env.run, self.job, self.keeper, time.monotonic()
        stage = "stopping" if run.closing and self.stage == "running" else self.stage
        wires = self.execution and Wires(self.execution.wiring, self.execution.summarizer, self.hold_ups.queues())
        gap, hold_ups = self.hold_ups.gap(), [] if run.closing else self.hold_ups.find()
        return {
            "job": _text(job.name) if job else "stream",
            "operation": (job.steps[0].operation.name if job.is_short else "steps") if job else "read",
            "strategy": _strategy(job.steps[0]) if job and job.is_short else None,
            "state": stage,
            "uptime_seconds": now - self.started,
            "hold_ups": [
                {
                    "cause": each.cause,
                    "input": each.input and _text(each.input),
                    "step": each.step and _text(each.step),
                    "output": each.output and _text(each.output),
                    "problem": _text(each.problem),
                    "remedy": _text(each.remedy),
                    "seconds": each.seconds,
                }
                for each in hold_ups
            ],
            "inputs": self._inputs(),
            "steps": self._steps(job, self.execution, wires) if job and self.execution and wires else [],
            "outputs": self._outputs(job, hold_ups, wires) if job and wires else [],
            "rejects": self._rejects(),
            "spool_bytes": run.spool.size,
            "events": self.execution.summarizer.events() if self.execution else {},
            "gap": gap and {"from": gap[0], "to": gap[1]},
            "checkpoint": {
                "count": keeper.count if keeper else 0,
                "age_seconds": keeper and keeper.taken_at and now - keeper.taken_at,
            },
        }

    def _inputs(self) -> list[dict[str, Any]]:
        starvation = self.env.run.starvation
        kinds = {input.name: input.connector.name for input in self.job.inputs} if self.job else {}
        waits, idle = starvation.lasting(0), set(starvation.idle())
        queues = self.hold_ups.queues()

        def of(source: Input) -> dict[str, Any]:
            channels = queues(source.channel)
            journal, wait = journal_of(source), waits.get(source.name)
            return {
                "name": _text(source.name),
                "declared_as": _text(source.id.key[0] or source.name),
                "connector": kinds.get(source.id.key[0], "http" if journal else "file"),
                **_counted(self.hold_ups.counts(source)),
                "unread": journal and journal.backlog.records,
                "queued": sum(map(len, channels)),
                "fill": max(channel.fill for channel in channels),
                "journal_bytes": journal and journal.size,
                "journal_fill": journal and min(journal.size / max(journal.quota, 1), 1.0),
                "ended": source.channel.ended,
                "idle": source.name in idle,
                "waiting_seconds": wait and wait.seconds,
            }

        sources = self.hold_ups.sources()
        shown = {source.id.key for source in sources}
        earlier: dict[str, InputCounts] = {}  # by the input that was declared
        for counts in self.env.inputs:
            if counts.id.key not in shown and any(counts.totals().values()):
                earlier.setdefault(counts.id.key[0], InputCounts(counts.id, counts.options)).restore(counts.snapshot())
        return [*map(of, sources), *(_gone(name, counts) for name, counts in earlier.items() if name in kinds)]

    def _steps(self, job: Job, execution: Execution, wires: Wires) -> list[dict[str, Any]]:
        """Each after those that it reads."""
        queues = self.hold_ups.queues()

        def is_dry(feeds: Sequence[Feed]) -> bool:
            is_open = not all(feed.channel.done for feed in feeds)
            return is_open and not any(len(channel) for feed in feeds for channel in queues(feed.channel))

        def of(step: StepSpec) -> dict[str, Any]:
            wiring, node = execution.wiring, execution.summarizer.step_named(step.title)
            inputs = [wiring.feeds_of(node, index) for index in range(len(step.inputs))] if node else []
            results = execution.summarizer.results_of(node) if node else []
            names = [_text(job.name_of(tap)) for tap in step.inputs]
            channels = [feed.channel for each in results for feed in each.outputs]
            ended, is_full = all(channel.ended for channel in channels), any(channel.full for channel in channels)
            return {
                "name": _text(step.title),
                "operation": step.operation.name,
                "strategy": _strategy(step),
                "inputs": names,
                "where": list(step.options.where),
                "wires": [{"from": name, **wires.into_step(node, at)} for at, name in enumerate(names) if node],
                "written": sum(each.written for each in results)
                if node
                else execution.summarizer.written_by(step.title),
                **(wires.after_step(node) if node else {"filtered": 0, "rejected": 0}),
                "duplicates": wiring.counts[node].events["duplicates"] if node else 0,
                "queued": sum(map(len, channels)),
                "fill": max((channel.fill for channel in channels), default=0),
                **(wiring.running(node)[0].holdings() if node else {}),
                "ended": ended,
                "held_back": is_full and not ended,
                "waiting_for": []
                if ended or is_full
                else [n for n, f in zip(names, inputs, strict=False) if is_dry(f)],
            }

        return [of(job.step_at(node)) for node in job.order]

    def _outputs(self, job: Job, hold_ups: list[HoldUp], wires: Wires) -> list[dict[str, Any]]:
        # What holds up the whole job, such as a checkpoint on a full disk, holds up every output.
        problems = {
            each.output: _text(each.problem)
            for each in hold_ups
            if each.input is None and each.step is None and each.cause not in ("gap", "stale", "unseen")
        }
        return [
            {
                "name": _text(output.name),
                "connector": output.connector.name,
                "input": _text(job.name_of(job.tap(output))),
                "where": list(output.options.where),
                "written": pump.written,
                "unconfirmed": pump.in_hand,
                **wires.into_output(index, pump),
                "fill": pump.feed.channel.fill,
                "blocked": problems.get(output.name, problems.get(None)),
            }
            for index, (output, pump) in enumerate(zip(job.outputs, self.hold_ups.pumps, strict=False))
        ]

    def _rejects(self) -> dict[str, Any]:
        """By the counts and not by the inputs, since a file that has left its glob is no input any more."""
        kinds: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
        latest, total, now = [], 0, time.time()
        for counts in self.env.inputs:
            total += counts.rejected
            for kind, number in counts.rejects.kinds.items():
                kinds[_text(counts.id.name)][kind] += number
            latest += [(reject, counts.id) for reject in counts.rejects.latest]
        latest.sort(key=lambda pair: pair[0].time)
        return {
            "count": total,
            "kinds": kinds,
            "latest": [
                {
                    "input": _text(reject.input),
                    "line": reject.number,
                    "unit": reject.unit,
                    "kind": reject.kind,
                    "meaning": FAULTS[reject.kind].meaning,
                    "file": _located(self.env.rejects.path_for(input)),
                    "age_seconds": max(now - reject.time, 0),
                }
                for reject, input in reversed(latest[-_MOST_REJECTS:])
            ],
        }


def _counted(counts: InputCounts) -> dict[str, int]:
    return counts.totals() | {"filtered": counts.filtered, "passed": counts.passed}


def _gone(name: str, counts: InputCounts) -> dict[str, Any]:
    """For the files that a followed input has finished with."""
    return {
        "name": _text(f"{name} (earlier files)"),
        "declared_as": _text(name),
        "connector": "file",
        **_counted(counts),
        **dict.fromkeys(("unread", "journal_bytes", "journal_fill", "waiting_seconds")),
        "queued": 0,
        "fill": 0,
        "ended": True,
        "idle": False,
    }


def _strategy(step: StepSpec) -> str | None:
    return getattr(step.options, "chosen", getattr(step.options, "strategy", None))


def _located(path: str | None) -> str | None:
    """Whoever reads the status does not know the job's current folder."""
    return path and _text(public(path) if is_url(path) else os.path.abspath(path))


def _text(name: str) -> str:
    """A file's name need not be UTF-8."""
    return name.encode(errors="backslashreplace").decode()
