"""Steps compose: what holds for any job, whatever it mixes."""

import asyncio
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from random import Random
from unittest.mock import patch

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import streammerge as sm
from streammerge.plan.uses import Uses
from streammerge.records.rows.rows import Rows
from streammerge.runtime.channel import Channel
from streammerge.runtime.rejects import Rejects
from tests.clock import run_virtually
from tests.daemon.job_rig import toml
from tests.inputs import tiny_blocks
from tests.jobs.mixtures import Mixture, content, mixtures, values
from tests.restarts.rig import Rig

_SAMPLERS = "describing.sample", "describing.examination", "connectors.files.source"


@contextmanager
def folder_of(mixture):
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        for module in _SAMPLERS:
            stack.enter_context(patch(f"streammerge.{module}.SAMPLE_SIZE", mixture.sample_size))
        for input in mixture.inputs:
            input.write(Path(name))
        yield Path(name)


def run(folder, job):
    (folder / "job.toml").write_text(toml(job))
    with tiny_blocks(64):
        asyncio.run(sm.run_job(folder / "job.toml"))


def contents(mixture):
    with folder_of(mixture) as folder:
        run(folder, mixture.job)
        return [content(folder, output) for output in mixture.outputs]


def check_independence(mixture):
    assert contents(mixture) == [contents(mixture.cut_down_to(output))[0] for output in mixture.outputs]


def check_failures(mixture):
    def tried(mixture):
        try:
            return contents(mixture)
        except (sm.DataError, sm.UsageError):
            return None

    alone = [tried(mixture.cut_down_to(output)) for output in mixture.outputs]
    assert tried(mixture) == (None if None in alone else [each[0] for each in alone])


def check_step_by_step(mixture):
    """Each step is a job of its own, and hands its result on as Parquet."""
    with folder_of(mixture) as folder:
        run(folder, job := mixture.job)
        whole, inputs = [values(folder, each) for each in mixture.outputs], {e["name"]: e for e in job["inputs"]}
        for step in mixture.steps:
            names = [f"{step['name']}.{part}" for part in range(step.get("parts", 0))] or [step["name"]]
            outputs = [{"input": name, "path": f"{name}.parquet"} for name in names]
            own = [inputs[name] | {"name": f"in{index}"} for index, name in enumerate(step["inputs"])]
            run(
                folder,
                job | {"inputs": own, "steps": [step | {"inputs": [e["name"] for e in own]}], "outputs": outputs},
            )
            inputs |= {name: {"path": f"{name}.parquet"} for name in names}
        for output, expected in zip(mixture.outputs, whole, strict=True):
            copy = {"inputs": [inputs[output["input"]]], "steps": [{"operation": "merge"}]}
            run(folder, job | copy | {"outputs": [output | {"input": "merge"}]})
            assert values(folder, output) == expected


def check_restarts(mixture, seed):
    async def interrupted(rig, random):
        for _ in range(6):
            rig.start()
            await rig.work(random.randrange(60))
            await rig.stop(kill=True)
        rig.start()
        return await rig.task

    with folder_of(mixture) as folder, Rig(folder, mixture.job, seed).patched(64) as rig:
        run_virtually(interrupted(rig, Random(seed)))
        after_restarts = [content(folder, output) for output in mixture.outputs]
    assert after_restarts == contents(mixture)


def _forgiving_what_is_known(self, records, add=Rejects.add, **keywords):
    """No record ends the run once another has been rejected."""
    count, error = add(self, records, **keywords)
    return (len(records), None) if error and self.files.totals().total() > 1 else (count, error)


PROPERTIES = {
    "an output does not depend on other steps or outputs": (check_independence, mixtures()),
    "a job with known types gives the values of its steps run apart": (
        check_step_by_step,
        mixtures(declared=True, formats=["parquet"]),
    ),
    "a restart changes nothing": (check_restarts, mixtures(formats=["csv", "jsonl", "db"]), st.integers(0, 999)),
    "a job fails if one of its outputs would alone": (
        check_failures,
        mixtures(declared=False).map(Mixture.with_a_word),
    ),
}
FAULTS = [
    (Uses, "__or__", lambda self, other: self),  # only the first reader's needs count
    (Rows, "read", lambda self, name, type: self.column(name)),  # a mixed field is read in one input's notation
    (Channel, "snapshot", lambda self: []),  # queues are not saved
    (Rejects, "add", _forgiving_what_is_known),
]


@pytest.mark.parametrize("name", PROPERTIES)
def test_in_any_job(name):
    check, *strategies = PROPERTIES[name]
    given(*strategies)(check)()


@pytest.mark.parametrize(("name", "fault"), list(zip(PROPERTIES, FAULTS, strict=True)), ids=list(PROPERTIES))
def test_it_finds_a_planted_fault(name, fault, monkeypatch):
    check, *strategies = PROPERTIES[name]
    monkeypatch.setattr(*fault)
    with pytest.raises((AssertionError, sm.Error)):
        settings(max_examples=500, phases=[Phase.generate], report_multiple_bugs=False)(given(*strategies)(check))()
