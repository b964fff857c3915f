"""The inspect command."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import TYPE_CHECKING

from streammerge.cli.flags import Command, Given
from streammerge.cli.sections import ForInput, Query, input_specs
from streammerge.errors import UsageError, shown
from streammerge.formats.options import InputOptions
from streammerge.options import values
from streammerge.options.declare import option
from streammerge.options.selection import Selection
from streammerge.runtime.options import RunOptions
from streammerge.structs import dataclass

if TYPE_CHECKING:
    from streammerge.records.schema.layout import Field
    from streammerge.wiring.inspection import Inspection


@dataclass(frozen=True)
class InspectOptions:
    format: str = option("table", values.choice("table", "jsonl"), "How to show the layouts.", flag="--to")


def _action(given: Given) -> int:
    if not given.arguments:
        raise UsageError("inspect needs an input.", "Usage: streammerge inspect INPUT...")
    import asyncio

    from streammerge.runtime.environment import new_environment
    from streammerge.wiring.inspection import inspect

    format = given.options(InspectOptions).format
    specs = input_specs(given, [{"path": path} for path in given.arguments])
    ports = [replace(spec, options=spec.options.overlaid(InputOptions(), ["follow"])).port() for spec in specs]

    async def look() -> Inspection:
        async with new_environment(RunOptions()) as env:
            return await inspect(env, ports)

    (_print_table if format == "table" else _print_lines)(asyncio.run(look()))
    return 0


def _type(field: Field) -> str:
    return str(field.type or "unknown")


def _print_lines(found: Inspection) -> None:
    for each in found.fields:
        types = {name: own and _type(own) for name, own in zip(found.inputs, each.by_input, strict=True)}
        line = {"field": each.field.name, "type": _type(each.field), "inputs": types, "mismatch": each.mismatch}
        print(json.dumps(line, ensure_ascii=False), flush=True)


def _print_table(found: Inspection) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    # Inputs with the same layout share a column, so that a thousand parts fit on a screen.
    groups: dict[tuple[str, ...], list[str]] = {}
    for index, name in enumerate(found.inputs):
        cells = (_cell(each.by_input[index], each.field.name) for each in found.fields)
        groups.setdefault(tuple(cells), []).append(name)
    most = 1 if len(found.inputs) > 6 else len(found.inputs)
    columns = [(shown(name), cells) for cells, names in groups.items() for name in _headings(names, most)]
    table = Table("field", *(Column(Text(heading)) for heading, _ in columns), "", box=None, pad_edge=False)
    for index, each in enumerate(found.fields):
        note = {"missing": "! missing", "type": f"! types differ; merged as {_type(each.field)}", None: ""}[
            each.mismatch
        ]
        note += f"; nearly {shown(each.near)}" if each.near else ""
        row = [shown(each.field.name), *(cells[index] for _, cells in columns), note]
        table.add_row(*map(Text, row), style="yellow" if note else None)
    console = Console()
    console.width = console.width if console.is_terminal else 10_000
    console.print(table)
    for name in found.empty:
        console.print(Text(f"{shown(name)} is empty, and has no layout."))


def _headings(names: list[str], most: int) -> list[str]:
    return names if len(names) <= most else [f"{names[0]} (+{len(names) - 1})"]


def _cell(field: Field | None, shared_name: str) -> str:
    if field is None:
        return "-"
    return _type(field) if field.name == shared_name else f"{_type(field)}, as {shown(field.name)}"


COMMAND = Command(
    "inspect",
    """Show the fields and types of inputs side by side, with mismatches marked.

For example:
  streammerge inspect crm.csv shop.jsonl
  streammerge inspect 'part-*.csv' --to jsonl

Types are detected from each input's first 1,000 records. JSON files are read whole for their fields.""",
    "INPUT...",
    [("Inspect", InspectOptions), ("Input", InputOptions), ("Input", Query), ("Input", ForInput)],
    _action,
    per_input=[InputOptions, Query],
    without=[Selection],
)
