"""The sync command: a diff of a table and a source, which is applied to that table."""

import sys
from collections.abc import Collection
from dataclasses import replace

from streammerge.cli.data_command import output_specs
from streammerge.cli.flags import Command, Given
from streammerge.cli.sections import ForInput, Query, input_specs
from streammerge.errors import UsageError, shown
from streammerge.formats.options import InputOptions, OutputOptions
from streammerge.jobs.options import StateOptions
from streammerge.operations.diff import SYNC
from streammerge.operations.diff.options import SyncOptions
from streammerge.options import values
from streammerge.options.changes import FLAGS
from streammerge.options.declare import option
from streammerge.options.selection import Selection
from streammerge.options.table_writing import TableWriting
from streammerge.runtime.counts import Summary
from streammerge.runtime.options import RunOptions
from streammerge.structs import dataclass


@dataclass(frozen=True)
class Changes:
    outputs: tuple[str, ...] = option(
        (), values.PATHS, "Write the records that differ here too.", flag="--output", short="-o"
    )
    quiet: bool = option(False, values.SWITCH, "Show no progress, counts or warnings.", short="-q")


def _action(given: Given) -> int:
    if len(given.arguments) != 2:
        raise UsageError("sync takes a source and a table.", f"Usage: streammerge sync {SYNC.usage}")
    plain, changes = given.without(Selection), given.options(Changes)
    options, running = plain.options(SyncOptions), given.options(RunOptions)
    from streammerge.cli.running import run_in_foreground, show_log
    from streammerge.connectors.sql.sync import as_it_is, table_to_sync
    from streammerge.jobs.job import Job
    from streammerge.jobs.steps import StepSpec, Tap

    table = table_to_sync(given.arguments[1], options, given.values(TableWriting))
    keys = [{"path": path} for path in given.arguments]
    source = input_specs(given, keys)[0]
    own = input_specs(replace(given, flags={}), keys)[1].options  # those that follow a --for
    if source.options.follow:
        raise UsageError("sync needs a source that ends.", "Leave --follow out.")
    shared = InputOptions(where=given.options(Selection).where, timezone=source.options.timezone)
    old, table = as_it_is(table, shared.overlaid(own, ["where"] if own.where else []))
    outputs = [table, *output_specs(changes.outputs, plain.options(OutputOptions))]
    step = StepSpec(SYNC, options if changes.outputs else options.without_flag(), [Tap(0), Tap(1)])
    show_log(quiet=changes.quiet)
    job = Job(SYNC.name, [step], [old, source], outputs, running, StateOptions()).completed()
    if isinstance(outcome := run_in_foreground(job, progress=not changes.quiet), int):
        return outcome
    if not changes.quiet:
        for own in outcome.get("tables", ()):
            alone = {name.casefold(): each for name, each in options.per_table.items()}.get(own.table.casefold(), {})
            print(f"{shown(own.table)}: {_flags(own, alone.get('only', options.only))}.", file=sys.stderr)
        print(f"{table.name}: {_counts(outcome, options)}", file=sys.stderr)
    return job.exit_code(outcome)


def _flags(counts: Summary, applied: Collection[str]) -> str:
    left = [flag for flag in FLAGS if counts[flag] and flag not in (*applied, "identical")]
    return ", ".join(f"{counts[flag]:,} {flag}{' (not applied)' * (flag in left)}" for flag in FLAGS)


def _counts(summary: Summary, options: SyncOptions) -> str:
    applied = set(options.only) - ({"deleted"} if summary.get("not_deleted") else set())
    rejected = sum(input.rejected for input in summary.inputs)
    counts = _flags(summary.flags, applied) + (f"; {rejected:,} rejected and not applied" if rejected else "")
    return f"{counts}." + " This is a dry run, so the table is as it was." * options.dry_run


COMMAND = Command(
    SYNC.name,
    SYNC.help,
    SYNC.usage,
    [
        ("Selection", Selection),
        ("Sync", SyncOptions),
        ("Sync", TableWriting),
        *(("Input", each) for each in (InputOptions, Query, ForInput)),
        ("Output", Changes),
        ("Output", OutputOptions),
        ("Run", RunOptions),
    ],
    _action,
    per_input=[InputOptions, Query],
)
