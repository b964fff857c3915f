"""The keys of a job file and their JSON Schema, which follow from the descriptors."""

from collections.abc import Mapping
from typing import Any

from streammerge.connectors.connector import CONNECTORS, Side, keys_of
from streammerge.connectors.http.settings import ServerOptions
from streammerge.jobs.options import StateOptions
from streammerge.operations.operation import OPERATIONS, Operation
from streammerge.options import values
from streammerge.options.declare import Option, declared
from streammerge.runtime.options import RunOptions

TOP = declared(StateOptions) | declared(RunOptions)
OF_A_STEP = {
    "name": Option(values.TEXT, "The name that outputs, other steps and messages know it by. Default: its operation."),
    "operation": Option(OPERATIONS.choice(), "What it does."),
    "inputs": Option(values.TEXTS, "The inputs and steps that it reads. Default: the step before, or else all inputs."),
}
OF_AN_OUTPUT = {"input": Option(values.TEXT, "The step or input whose records it gets. Default: the last step.")}


def step_keys(operation: Operation) -> dict[str, Option]:
    return OF_A_STEP | {key: each for key, each in declared(operation.options).items() if each.flag != ""}


def operation_keys(operation: Operation) -> dict[str, Option]:
    """What the command of that name has flags for."""
    return {key: each for key, each in declared(operation.options).items() if each.flag != ""} | declared(RunOptions)


def schema() -> dict[str, Any]:
    def table(keys: Mapping[str, Option], **more: Any) -> dict[str, Any]:
        properties = {key: {**each.value.schema, "description": each.help} for key, each in keys.items()}
        return {"type": "object", "properties": properties | more, "additionalProperties": False}

    def entries(side: Side) -> dict[str, Any]:
        kinds = [
            table(keys_of(connector, side) | (OF_AN_OUTPUT if side == "output" else {}), connector={"const": name})
            | {"required": ["connector"] * (name != "file")}
            for name, connector in CONNECTORS.items()
            if getattr(connector, side)
        ]
        return {"type": "array", "items": {"oneOf": kinds}}

    tables = {name: table(operation_keys(operation)) for name, operation in OPERATIONS.items()}
    steps = [table(step_keys(each), operation={"const": name}) for name, each in OPERATIONS.items()]
    tables["steps"] = {"type": "array", "items": {"oneOf": steps, "required": ["operation"]}}
    chosen = [{"required": [name]} for name in (*OPERATIONS, "steps")]
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "streammerge job",
        **table(
            TOP, server=table(declared(ServerOptions)), **tables, inputs=entries("input"), outputs=entries("output")
        ),
        "required": ["inputs"],
        "oneOf": [*chosen, {"required": ["outputs"], "not": {"anyOf": chosen}}],
    }
