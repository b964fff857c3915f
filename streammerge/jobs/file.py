"""Reading a job file."""

import os
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from streammerge.connectors.connector import InputSpec, OutputSpec, input_spec, output_spec
from streammerge.connectors.files.file_bytes import missing
from streammerge.connectors.http.settings import server_options
from streammerge.errors import UsageError, shown, suggest, system_error
from streammerge.jobs.job import Job, refuse_repeated_names
from streammerge.jobs.keys import OF_A_STEP, OF_AN_OUTPUT, TOP, operation_keys, step_keys
from streammerge.jobs.options import StateOptions
from streammerge.jobs.steps import StepSpec, Tap, tap_named
from streammerge.messages import strung
from streammerge.operations.operation import OPERATIONS
from streammerge.options import values
from streammerge.options.declare import from_values, read_values
from streammerge.runtime.options import RunOptions

T = TypeVar("T")
_LARGEST = 16 << 20
_VARIABLE = re.compile(r"\$(\$)(?=\{)|\$\{(\w+)(?::-([^}]*))?\}")


def read_job(path: str) -> Job:
    with _within(shown(path, 400)):
        return _job(os.path.abspath(path), _expanded(_document(path)))


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(strung(": ", filter(None, [place, error.part, error.problem])), error.remedy) from None


def _document(path: str) -> dict[str, Any]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(_LARGEST + 1)
        if len(text) > _LARGEST:
            raise UsageError(f"a job file may have up to {values.size_text(_LARGEST)}.", "Is this the right file?")
        return tomllib.loads(text)
    except (FileNotFoundError, IsADirectoryError):
        raise missing(path) from None
    except OSError as error:
        raise system_error(f"read {shown(path, 400)}", error) from error
    except (tomllib.TOMLDecodeError, UnicodeError, RecursionError) as error:
        remedy = "A job file is TOML in UTF-8. Text goes in quotes, and a path with backslashes in single quotes."
        raise UsageError(f"{'it is not UTF-8' if isinstance(error, UnicodeError) else error}.", remedy) from None


def _expanded(value: Any) -> Any:
    """With ${NAME} and ${NAME:-default} read from the environment. $${ stands for ${."""

    def lookup(found: re.Match[str]) -> str:
        text = found[1] or os.environ.get(found[2]) or found[3]
        if text is None:
            raise UsageError(
                f"the environment variable {found[2]} is not set, or is empty.",
                f"Set it, or write ${{{found[2]}:-default}}.",
            )
        return text

    if isinstance(value, dict):
        return {key: _expanded(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_expanded, value))
    return _VARIABLE.sub(lookup, value) if isinstance(value, str) else value


def _table(value: Any) -> Mapping[str, Any]:
    if not isinstance(value, dict):
        raise UsageError("this must be a table.", "Write it under a [heading], one key = value a line.")
    return value


def _job(path: str, document: dict[str, Any]) -> Job:
    folder, known = os.path.dirname(path), ["server", "inputs", "steps", "outputs", *OPERATIONS, *TOP]
    for key in document.keys() - set(known):
        raise UsageError(f"there is no key {shown(key)}.", suggest(key, known, "keys"))
    chosen = [name for name in ("steps", *OPERATIONS) if document.get(name, []) != []]
    entries = document["outputs"] if isinstance(document.get("outputs"), list) else []
    if not chosen and entries and all(isinstance(entry, dict) and "input" in entry for entry in entries):
        chosen = ["steps"]  # of which there are none
    if len(chosen) != 1:
        remedy = f"Give one of [{'], ['.join(OPERATIONS)}] or [[steps]], or else name an input in each output."
        raise UsageError("a job has exactly one operation, or else steps.", remedy)
    top = read_values(TOP, {key: value for key, value in document.items() if key in TOP}, folder=folder)
    own: dict[str, Any] = {}
    if operation := OPERATIONS.get(chosen[0]):
        with _within(f"[{operation.name}]"):
            own = read_values(operation_keys(operation), _table(document[operation.name]), folder=folder)
            options = from_values(operation.options, own)
    inputs, outputs = _entries(document, "inputs", input_spec, folder), _entries(document, "outputs", _output, folder)
    steps = (
        [StepSpec(operation, options, list(map(Tap, range(len(inputs)))))]
        if operation
        else _steps(document, inputs, folder)
    )
    refuse_repeated_names(inputs, "input")
    refuse_repeated_names(outputs, "output")
    server = None
    if "server" in document or any(input.settings.served for input in inputs):
        with _within("[server]"):
            server = server_options(_table(document.get("server", {})), folder)
    name = os.path.splitext(os.path.basename(path))[0]
    job = Job(
        name,
        steps,
        inputs,
        outputs,
        from_values(RunOptions, top | own),
        from_values(StateOptions, top),
        server,
        path,
    )
    if job.is_endless and not job.keeping.state:
        state = os.environ.get("STREAMMERGE_STATE") or f"{os.path.splitext(path)[0]}.state"
        job = replace(job, keeping=replace(job.keeping, state=state))
    return job.completed()


def _output(entry: Mapping[str, Any], folder: str) -> OutputSpec:
    input = read_values(OF_AN_OUTPUT, {"input": entry.get("input")}).get("input")
    return replace(output_spec({key: value for key, value in entry.items() if key != "input"}, folder), input=input)


def _steps(document: Mapping[str, Any], inputs: Sequence[InputSpec], folder: str) -> list[StepSpec]:
    def heading(entry: Mapping[str, Any], folder: str) -> dict[str, Any]:
        given = read_values(OF_A_STEP, {key: entry.get(key) for key in OF_A_STEP})
        if "operation" not in given:
            raise UsageError("the step has no operation.", f'Add operation = "...", one of {", ".join(OPERATIONS)}.')
        return {"name": given["operation"]} | given

    headings = _entries(document, "steps", heading, folder)
    names, steps = [*(input.name for input in inputs), *(each["name"] for each in headings)], list[StepSpec]()
    for node, (given, entry) in enumerate(zip(headings, document.get("steps", []), strict=True), len(inputs)):
        if names.count(name := given["name"]) > 1:
            raise UsageError(f"two inputs or steps are named {shown(name, 400)}.", "Give each step its own name.")
        with _within(f"step {shown(name)}"):
            operation = OPERATIONS[given["operation"]]
            own = read_values(step_keys(operation), entry, folder=folder)
            earlier = list(map(Tap, [node - 1] if steps else range(len(inputs))))
            reads = [tap_named(each, names) for each in given["inputs"]] if "inputs" in given else earlier
            steps.append(StepSpec(operation, from_values(operation.options, own), reads, name))
    return steps


def _entries(
    document: Mapping[str, Any], side: str, read: Callable[[Mapping[str, Any], str], T], folder: str
) -> list[T]:
    if not isinstance(entries := document.get(side, []), list):
        raise UsageError(f"{side} must be a list of tables.", f"Write [[{side}]], with double brackets.")
    specs = []
    for number, entry in enumerate(entries, 1):
        with _within(f"[[{side}]] number {number}"):
            if _table(entry).get("path") == "-" and entry.get("connector", "file") in ("file", "stdio"):
                entry = {key: value for key, value in entry.items() if key != "path"} | {"connector": "stdio"}
            specs.append(read(entry, folder))
    return specs
