"""A job's status as Prometheus metrics. The names are fixed; users' names appear only as label values."""

from collections.abc import Iterator
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_STATES = ("starting", "running", "stopping", "finished")
_OF_A_HOLD_UP = "cause", "input", "output", "step"

# The metric's name, the key in the status, and the help. A name that ends in _total is a counter's.
_OF_AN_INPUT = (
    ("input_read_records_total", "read", "Records read."),
    ("input_skipped_lines_total", "skipped", "Blank lines skipped."),
    ("input_rejected_records_total", "rejected", "Records sent to the rejects file."),
    ("input_unread_records", "unread", "Records that the input's journal has accepted, and the job has not read."),
    ("input_queued_records", "queued", "Records waiting in the input's queue."),
    ("input_queue_fill_ratio", "fill", "How full the input's queue is, from 0 to 1."),
    ("input_journal_bytes", "journal_bytes", "The size of the input's journal."),
    ("input_journal_fill_ratio", "journal_fill", "How full the input's journal is, from 0 to 1."),
    ("input_idle", "idle", "1 if the operation is going on without the input."),
    ("input_ended", "ended", "1 if the input has ended."),
    ("input_waiting_seconds", "waiting_seconds", "How long the operation has been waiting for the input."),
)
_OF_AN_OUTPUT = (
    ("output_written_records_total", "written", "Records that the output has taken."),
    ("output_unconfirmed_records", "unconfirmed", "Records given to the output that it has not yet taken."),
    ("output_queued_records", "queued", "Records waiting in the output's queue."),
    ("output_queue_fill_ratio", "fill", "How full the output's queue is, from 0 to 1."),
    ("output_blocked", "blocked", "1 if the output cannot be written to."),
)
_OF_THE_JOB = (
    ("uptime_seconds", "uptime_seconds", "Time since the job started."),
    ("spool_bytes", "spool_bytes", "Bytes spilled to disk."),
    ("late_records_total", "late", "Records that came after their place had gone by."),
    ("duplicate_records_total", "duplicates", "Records that repeated a key or a sequence number."),
    ("gaps_total", "gaps", "Gaps in the sequence that were skipped."),
    ("gap_missing_records", "missing", "Sequence numbers that are missing and being waited for."),
    ("checkpoints_total", "count", "Checkpoints made."),
    ("checkpoint_age_seconds", "age_seconds", "Time since the last checkpoint."),
)


def render(status: dict[str, Any]) -> bytes:
    return generate_latest(_Snapshot(status))


class _Snapshot(Collector):
    def __init__(self, status: dict[str, Any]) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status, gap = self._status, self._status["gap"]
        # Not "job", a label that Prometheus sets itself.
        about = {"name": status["job"], "operation": status["operation"], "strategy": status["strategy"] or ""}
        yield _family("job_info", "What the job is.", [*about], [([*about.values()], 1)])
        states = [([state], state == status["state"]) for state in _STATES]
        yield _family("state", "1 for the state that the job is in.", ["state"], states)

        job = {"late": 0, "duplicates": 0, "gaps": 0, **status, **status["events"], **status["checkpoint"]}
        job["missing"] = gap["to"] - gap["from"] + 1 if gap else 0
        for name, key, help in _OF_THE_JOB:
            yield _family(name, help, [], [([], job[key])])

        inputs = [{**input, "waiting_seconds": input["waiting_seconds"] or 0} for input in status["inputs"]]
        outputs = [{**output, "blocked": output["blocked"] is not None} for output in status["outputs"]]
        for label, members, table in (("input", inputs, _OF_AN_INPUT), ("output", outputs, _OF_AN_OUTPUT)):
            for name, key, help in table:
                yield _family(name, help, [label], [([member["name"]], member[key]) for member in members])

        kinds = status["rejects"]["kinds"]
        faults = [([input, kind], number) for input in kinds for kind, number in kinds[input].items()]
        yield _family("input_faults_total", "Rejected records, by their kind of fault.", ["input", "kind"], faults)
        hold_ups = [([each[label] or "" for label in _OF_A_HOLD_UP], each["seconds"]) for each in status["hold_ups"]]
        yield _family("hold_up_seconds", "How long each hold-up has lasted.", list(_OF_A_HOLD_UP), hold_ups)


def _family(name: str, help: str, labels: list[str], samples: list[tuple[list[str], Any]]) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"streammerge_{name}", help, labels=labels)
    for values, number in samples:
        if number is not None:
            family.add_metric(values, float(number))
    return family
