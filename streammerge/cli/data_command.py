"""The commands that move data. Each is made from its operation's descriptor."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from streammerge.cli.flags import Command, Given
from streammerge.cli.sections import ForInput, Query, input_specs
from streammerge.errors import UsageError
from streammerge.formats.options import InputOptions, OutputOptions
from streammerge.jobs.options import StateOptions
from streammerge.operations.operation import Operation
from streammerge.options import values
from streammerge.options.declare import option
from streammerge.options.selection import Selection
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
    write: str | None = option(
        None,
        values.choice("create", "append", "replace", "apply"),
        "For a table: make a new one (default), add to its rows, replace them, or apply a diff to them.",
    )
    quiet: bool = option(False, values.SWITCH, "Show no progress, summary or warnings.", short="-q")


def output_specs(
    paths: Sequence[str], writing: OutputOptions, write: str | None = None, options: object = None
) -> list["OutputSpec"]:
    """A diff is applied to a table by the key among the operation's `options`."""
    from streammerge.connectors.connector import output_spec

    if write and not any(map(split_table, paths)):
        raise UsageError("--write needs an output that is a table.", "Give one such as -o shop.db#orders.")
    key = [part.field for part in getattr(options, "key", None) or ()] if write == "apply" else []
    specs = []
    for path in paths:
        of_table = {"write": write, "key": key or None} if split_table(path) else {}
        spec = output_spec({"connector": "stdio"} if path == "-" else {"path": path, **of_table})
        specs.append(replace(spec, options=writing))
    return specs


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
        outputs = output_specs(paths, writing, destination.write, options)
        job = Job(
            name, [StepSpec(operation, options, list(map(Tap, range(len(inputs)))))], inputs, outputs, running, keeping
        ).completed()
        show_log(quiet=destination.quiet)
        outcome = run_in_foreground(job, progress=not destination.quiet)
        return outcome if isinstance(outcome, int) else operation.exit_code(options, outcome)

    name = operation.name
    groups: list[tuple[str, type]] = [
        ("Selection", Selection),
        (name.capitalize(), operation.options),
        ("Input", InputOptions),
        ("Input", Query),
        ("Input", ForInput),
        ("Output", Destination),
    ]
    groups += [("Output", OutputOptions), ("Run", RunOptions), ("Run", StateOptions)]
    return Command(name, operation.help, operation.usage, groups, action, per_input=[InputOptions, Query])
