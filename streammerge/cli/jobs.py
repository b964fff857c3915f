"""The commands for job files: run and check."""

import json
from typing import TYPE_CHECKING

from streammerge.cli.flags import Command, Given
from streammerge.errors import Error, UsageError, listed, shown
from streammerge.options import values
from streammerge.options.declare import option
from streammerge.structs import dataclass

if TYPE_CHECKING:
    from streammerge.plan.binding import BoundPlan
    from streammerge.records.schema.layout import Layout


@dataclass(frozen=True)
class RunFlags:
    quiet: bool = option(False, values.SWITCH, "Log nothing but the error that ends the job.", short="-q")


@dataclass(frozen=True)
class CheckFlags:
    schema: bool = option(False, values.SWITCH, "Print the JSON Schema of job files, for an editor.")


def _job_path(given: Given, command: str) -> str:
    if len(given.arguments) != 1:
        raise UsageError(f"{command} takes one job file.", f"Usage: streammerge {command} JOB.toml")
    return given.arguments[0]


def _run(given: Given) -> int:
    path, quiet = _job_path(given, "run"), given.options(RunFlags).quiet
    import logging

    from streammerge.cli.running import run_in_foreground, show_log
    from streammerge.jobs.file import read_job
    from streammerge.options.wording import current

    job = read_job(path)
    show_log(quiet=quiet, daemon=job.is_daemon)
    try:
        outcome = run_in_foreground(job, progress=not (job.is_daemon or quiet))
    except Error as error:
        if quiet or not job.is_daemon:
            raise
        current().reword(error)
        logging.getLogger("streammerge").error("%s", error)
        return error.exit_code
    return outcome if isinstance(outcome, int) else job.exit_code(outcome)


def _check(given: Given) -> int:
    if given.options(CheckFlags).schema:
        from streammerge.jobs.keys import schema

        print(json.dumps(schema(), indent=2))
        return 0
    path = _job_path(given, "check")
    import asyncio

    from streammerge.cli.running import show_log
    from streammerge.daemon.service import check_job
    from streammerge.jobs.file import read_job
    from streammerge.records.schema.layout import Layout

    job = read_job(path)
    show_log(quiet=False)
    bound = asyncio.run(check_job(job))
    outputs = [bound.schemas(port)[0].layout or Layout() for port in bound.plan.outputs]
    print(f"{path} is valid.")
    print(f"inputs: {listed(f'{each.name} ({each.connector.name})' for each in job.inputs)}")
    if job.is_short and len({tuple(layout.names) for layout in outputs}) == 1:
        print(f"outputs: {listed(f'{each.name} ({each.connector.name})' for each in job.outputs)}")
        if names := outputs[0].names:
            print(f"fields: {listed(names, 100)}")
        return 0
    for step in map(job.step_at, job.order):
        reads = listed(map(job.name_of, step.inputs))
        print(f"step {shown(step.title)}: {step.operation.name} of {reads}{_fields(_result_of(step.title, bound))}")
    for output, layout in zip(job.outputs, outputs, strict=True):
        source = shown(job.name_of(job.tap(output)))
        print(f"output {shown(output.name, 400)} ({output.connector.name}): from {source}{_fields(layout)}")
    return 0


def _result_of(step: str, bound: "BoundPlan") -> "Layout | None":
    """After its selection, if it has one."""
    places = ("steps", step), ("selections", "steps", step), ("results", step)
    nodes = [members for node, members in bound.nodes.items() if node.place[:3] in places]
    return nodes[-1][0].outputs[0].layout if nodes else None


def _fields(layout: "Layout | None") -> str:
    typed = (
        f"{field.name} {field.type}" if field.type and field.type.basis != "blank" else field.name
        for field in layout or ()
    )
    return f"\n  fields: {listed(typed, 100) or 'not known before there is a record'}"


RUN = Command(
    "run",
    """Run a job file: once if its inputs are files, else as a daemon.

For example:
  streammerge run job.toml

A job with a live input keeps state, and goes on from it after a stop or a crash.
SIGTERM stops it cleanly.""",
    "JOB.toml",
    [("Run", RunFlags)],
    _run,
    face="job",
)
CHECK = Command(
    "check",
    """Validate a job file and the layouts of its file inputs. No data is moved.

For example:
  streammerge check job.toml
  streammerge check --schema > job.schema.json""",
    "JOB.toml",
    [("Check", CheckFlags)],
    _check,
    face="job",
)
