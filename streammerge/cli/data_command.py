"""The commands that move data. Each is made from its operation's descriptor."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from streammerge.cli.flags import Command, Given
from streammerge.cli.sections import ForInput, Query, input_specs
from streammerge.errors import UsageError
from streammerge.formats.options import InputOptions, OutputOptions
from streammerge.jobs.options import StateOptions
from streammerge.operations.operation import Operation, OperationOptions
from streammerge.options import values
from streammerge.options.declare import option
from streammerge.options.selection import Selection
from streammerge.options.table_writing import WRITE_HELP, WRITES, TableWriting
from streammerge.options.tables import split_table
from streammerge.runtime.options import RunOptions
from streammerge.structs import dataclass

if TYPE_CHECKING:
    from streammerge.connectors.connector import OutputSpec


@dataclass(frozen=True)
class Destination:
    outputs: tuple[str, ...] = option(
        (),
        values.PATHS,
        "A file or a table, written whole or not at all. With {FIELD}, a file for each value. Default: stdout.",
        flag="--output",
        short="-o",
    )
    write: str | None = option(None, WRITES, WRITE_HELP)
    quiet: bool = option(False, values.SWITCH, "Show no progress, summary or warnings.", short="-q")


def output_specs(paths: Sequence[str], writing: OutputOptions, of_tables: Mapping[str, Any] = {}) -> list["OutputSpec"]:
    """`of_tables` are settings for those that are tables."""
    from streammerge.connectors.connector import output_spec

    specs = []
    for path in paths:
        spec = output_spec({"connector": "stdio"} if path == "-" else {"path": path})
        settings = replace(spec.settings, **of_tables) if split_table(path) else spec.settings
        specs.append(replace(spec, settings=settings, options=writing))
    return specs


def _table_settings(given: Given, paths: Sequence[str], options: OperationOptions) -> dict[str, Any]:
    """A flag that the operation has too, such as a diff's --only, is the operation's."""
    own = given.without(type(options)).values(TableWriting)
    own |= {"write": write} if (write := given.options(Destination).write) else {}
    for name in () if any(map(split_table, paths)) else own:
        flag = "--" + name.replace("_", "-")
        raise UsageError(f"{flag} needs an output that is a table.", "Give one such as -o shop.db#orders.")
    if write == "sync":
        return own | {"spare_key": options.key_of_rows, "newest": getattr(options, "newest", None)}
    return own | {"key": options.key_of_rows} if write == "apply" else own


def data_command(operation: Operation) -> Command:
    def action(given: Given) -> int:
        if not given.arguments:
            raise UsageError(f"{name} needs an input.", f"Usage: streammerge {name} {operation.usage}")
        options, destination, keeping = (
            given.options(operation.options),
            given.options(Destination),
            given.options(StateOptions),
        )
        given = given.without(Selection)  # before any --for, that is for the result
        writing, running = given.options(OutputOptions), given.options(RunOptions)
        # The engine is loaded only now, so that help and mistakes in the flags are quick.
        from streammerge.cli.running import run_in_foreground, show_log
        from streammerge.jobs.job import Job
        from streammerge.jobs.steps import StepSpec, Tap

        # With state, standard input goes through a journal, as it does in a job file.
        sources = [
            {"connector": "stdio"} if path == "-" and keeping.state else {"path": path} for path in given.arguments
        ]
        paths = destination.outputs or options.output_paths([])
        inputs = input_specs(given, sources)
        outputs = output_specs(paths, writing, _table_settings(given, paths, options))
        job = Job(
            name, [StepSpec(operation, options, list(map(Tap, range(len(inputs)))))], inputs, outputs, running, keeping
        ).completed()
        show_log(quiet=destination.quiet)
        outcome = run_in_foreground(job, progress=not destination.quiet)
        return outcome if isinstance(outcome, int) else job.exit_code(outcome)

    name = operation.name
    groups: list[tuple[str, type]] = [
        ("Selection", Selection),
        (name.capitalize(), operation.options),
        ("Input", InputOptions),
        ("Input", Query),
        ("Input", ForInput),
        ("Output", Destination),
    ]
    groups += [("Output", OutputOptions), ("Table", TableWriting), ("Run", RunOptions), ("Run", StateOptions)]
    return Command(name, operation.help, operation.usage, groups, action, per_input=[InputOptions, Query])
