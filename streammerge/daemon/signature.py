"""What about a job its state rests on, so that a job which has changed is refused. The descriptors say what."""

import hashlib
import json
import os
from collections.abc import Mapping
from os.path import join, normpath
from typing import Any

from streammerge.connectors.connector import InputSpec, OutputSpec
from streammerge.errors import ResourceError, UsageError, shown
from streammerge.jobs.job import Job
from streammerge.jobs.steps import StepSpec
from streammerge.options import values
from streammerge.options.declare import declared, fixed_values
from streammerge.options.urls import is_url, public
from streammerge.options.values import locate_path
from streammerge.runtime.places import Places


def signature(job: Job) -> dict[str, Any]:
    def of(end: InputSpec | OutputSpec) -> dict[str, Any]:
        own = end.settings.identity()
        for name, each in declared(end.settings).items():
            if each.value is values.LOCATION and name in own:  # the job and its state may be moved together
                path = locate_path(own[name], end.folder)
                own[name] = public(path) if is_url(path) else os.path.relpath(path, job.keeping.state)
        for file, options in end.of_files.items() if isinstance(end, InputSpec) else ():
            own |= {
                f"{file}.{name}": value
                for name, value in (fixed_values(options) | options.selection_identity()).items()
            }
        return {"connector": end.connector.name, **own, **fixed_values(end.options), **end.options.selection_identity()}

    def of_step(step: StepSpec) -> dict[str, Any]:
        reads = {} if job.is_short else {"inputs": list(map(job.name_of, step.inputs))}
        return {"name": step.operation.name, **reads, **step.options.identity()}

    steps = {"steps": {step.name: of_step(step) for step in job.steps}, "feed": [each.input for each in job.outputs]}
    whole = {
        "operation": of_step(job.steps[0]) if job.is_short else steps,
        "inputs": {input.name: {"position": index, **of(input)} for index, input in enumerate(job.inputs)},
        "outputs": {str(index): of(output) for index, output in enumerate(job.outputs)},
    }
    plain: dict[str, Any] = json.loads(json.dumps(whole, default=str))
    return plain


def after_a_move(saved: Any, was_in: str, now: Any, is_in: str) -> Any:
    """A `saved` signature with the paths of `now`, where those differ only since the state folder has moved."""
    if was_in == is_in or type(saved) is not type(now):
        return saved
    if isinstance(saved, dict):
        return {name: after_a_move(each, was_in, now.get(name), is_in) for name, each in saved.items()}
    return now if isinstance(saved, str) and normpath(join(was_in, saved)) == normpath(join(is_in, now)) else saved


def options_digest(job: Job) -> str:
    """Differs if any option of the operation or of how the inputs are parsed does."""
    parsing = (options for input in job.inputs for options in (input.options, *input.of_files.values()))
    selections = [(each.options.where, each.options.columns) for each in job.outputs if each.options.selects]
    return hashlib.sha256(repr([*(step.options for step in job.steps), *parsing, *selections]).encode()).hexdigest()


def fingerprints(job: Job, places: Places) -> dict[str, Any]:
    resumed = job.resumed_inputs
    return {name: mark for input in resumed for name, mark in input.settings.fingerprint(input, places).items()}


def refuse_changed(saved: Mapping[str, Any], now: Mapping[str, Any], state: str) -> None:
    if change := _first_change(saved, now, []):
        change += ", as seen from that folder" * (f" {os.pardir}{os.sep}" in change)
        raise UsageError(
            f"the job has changed, and the state {shown(state, 400)} no longer applies to it: {change}.",
            "Undo the change, or give the job a new state, with which it starts from the beginning. Clear or move "
            "its outputs then, or they get the records a second time.",
        )


def _first_change(old: Any, new: Any, place: list[str]) -> str | None:
    if old == new:
        return None
    if isinstance(old, dict) and isinstance(new, dict):
        return next(filter(None, (_first_change(old.get(k), new.get(k), [*place, k]) for k in old | new)), None)
    what = shown(".".join(place), 400)
    old, new = (",".join(map(str, each)) if isinstance(each, list) and each else each for each in (old, new))
    return (
        f"{what} was added"
        if old is None
        else f"{what} was removed"
        if new is None
        else f"{what} was {old}, and is {new}"
    )


def refuse_replaced(saved: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    for name in saved.keys() | now.keys():
        if saved.get(name) != now.get(name):
            what = "was replaced or changed" if name in saved and name in now else "has come or gone"
            raise ResourceError(
                f"the input {shown(name, 400)} {what} since the job's last checkpoint.",
                "Put it back as it was, or to start afresh, remove the state and any output that the job adds to. "
                "To read files as they grow or come, follow them.",
            )


def keeps_senders(saved: Mapping[str, Any], now: Mapping[str, Any]) -> bool:
    """Whether each input that may have records in a journal is still there."""
    senders = {
        name: input["connector"] for name, input in saved["inputs"].items() if input["connector"] not in ("file", "sql")
    }
    return all(now["inputs"].get(name, {}).get("connector") == kind for name, kind in senders.items())
