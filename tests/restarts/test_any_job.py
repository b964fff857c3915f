"""Any job that is stopped or killed at any moment, and started again, gives what an unbroken run gives.

Checkpoints fall between any two steps of the work. So this is also the test of the rule that a part never awaits
between taking records and keeping them.
"""

import asyncio
import tempfile
from pathlib import Path
from random import Random

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from streammerge.connectors.follow.watcher import Watcher
from streammerge.errors import Error
from streammerge.operations.inputs.input import StepInput
from streammerge.operations.join.sorted import SortedJoin
from streammerge.operations.merge.window import Window
from streammerge.operations.operation import OPERATIONS
from streammerge.runtime.rejects import Rejects
from tests.clock import run_virtually
from tests.daemon.job_rig import append
from tests.restarts.jobs import Scenario, graph_scenarios, scenarios
from tests.restarts.rig import Rig

_GONE = 8  # seconds after which a glob has let go of a file


async def play(rig, scenario, random):
    """Without `random`, nothing interrupts the job."""

    async def interrupt():
        while random and random.random() < 0.6 and not rig.task.done():
            await rig.work(random.randrange(random.choice([4, 15, 60])))
            if not isinstance(await rig.stop(kill=random.random() < 0.8), Error):
                rig.start()

    rig.start()
    await interrupt()
    await rig.settle()
    for name, text in scenario.events:
        down = random and random.random() < 0.3 and not isinstance(await rig.stop(), Error)
        (rig.folder / name).unlink() if text is None else append(rig.folder / name, text)
        if down:
            rig.start()
        await interrupt()
        await rig.settle(_GONE if text is None else 2.5)
    await rig.read_ahead()
    return await rig.stop()


def result(scenario, random=None):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for path, text in scenario.files.items():
            (folder / path).write_text(text)
        with Rig(folder, scenario.job, random and random.random()).patched(scenario.block) as rig:
            try:
                outcome = run_virtually(play(rig, scenario, random))
            except Error as error:  # the job file was refused
                outcome = error
        if isinstance(outcome, Error):
            return type(outcome)  # which of two faults comes first is a matter of timing
        files = {path.name.strip("."): path.read_text().splitlines() for path in folder.glob("*out*")}
    files["out-rejects"] = sorted(files.get("out-rejects", ()))
    for counts in (outcome, *outcome["inputs"]) if scenario.block < 100 else ():
        counts.pop("unpaired", None)  # a key that is large for its block is counted before it has ended
    outcome["inputs"].sort(key=lambda counts: list(counts.values()))
    return outcome, sorted(line for lines in files.values() for line in lines) if scenario.in_any_order else files


def check(scenario, seed):
    assert result(scenario, Random(seed)) == result(scenario)


@pytest.mark.parametrize("name", OPERATIONS)
@given(data=st.data(), seed=st.integers(0, 999))
def test_a_restart_changes_nothing(name, data, seed):
    check(data.draw(scenarios(name)), seed)


@given(graph_scenarios(), st.integers(0, 999))
def test_a_restart_changes_nothing_in_a_graph_of_steps(scenario, seed):
    unbroken, broken = result(scenario), result(scenario, Random(seed))
    if isinstance(unbroken, tuple):  # an input whose result the state has is not counted again
        unbroken, broken = ((each[0]["written"], each[1]) for each in (unbroken, broken))
    assert broken == unbroken


def _forgetting(cls, key, value):
    return cls, "snapshot", lambda self, snapshot=cls.snapshot: snapshot(self) | {key: value}


async def _emit_after_a_wait(rejects, output, pieces, bad, emit=Rejects.emit):
    await asyncio.sleep(0.0002)
    await emit(rejects, output, pieces, bad)


FAULTS = {
    "a window forgets its records": ("merge", *_forgetting(Window, "held", b"")),
    "a queue is not saved": ("split", *_forgetting(StepInput, "queue", [])),
    "a glob forgets its retired files": ("merge", *_forgetting(Watcher, "retired", None)),
    "an operator awaits with records in hand": ("diff", Rejects, "emit", _emit_after_a_wait),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_it_finds_a_planted_fault(fault, monkeypatch):
    name, *target = FAULTS[fault]
    monkeypatch.setattr(*target)
    search = settings(max_examples=1000, phases=[Phase.generate])(given(scenarios(name), st.integers(0, 999))(check))
    with pytest.raises(AssertionError):
        search()


def test_a_join_goes_on_from_the_middle_of_a_key_s_pairs(monkeypatch):
    """Few drawn jobs are stopped just there."""
    inputs = [{"path": f"{name}.csv", "follow": True} for name in "ab"]
    job = {"join": {"key": "n", "sorted": True}, "inputs": inputs, "outputs": [{"path": "out.csv"}]}
    files = {f"{name}.csv": f"n,{name}\n" + "".join(f"{i // 6},{i}\n" for i in range(24)) for name in "ab"}
    scenario = Scenario(job, files, [], 100, in_any_order=False)

    def search():
        for seed in range(8):
            check(scenario, seed)

    search()
    monkeypatch.setattr(*_forgetting(SortedJoin, "emitted", 0))
    with pytest.raises(AssertionError):
        search()
