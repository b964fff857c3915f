"""What the state costs, and what it lets go of."""

import asyncio
import gc
import json

import pytest

import streammerge as sm
from streammerge.connectors.follow.watcher import Member
from streammerge.describing.input import Input
from streammerge.operations.merge.numbers import Count
from streammerge.runtime.state import Scope, State
from tests.clock import run_virtually
from tests.daemon.job_rig import append, lines
from tests.restarts.rig import Rig

OUT = [{"path": "out.jsonl"}]


def checkpoint(folder):
    return json.loads((folder / "job.state/checkpoint").read_text().split("\n", 1)[1])


def test_a_name_that_is_kept_twice_raises():
    scope = Scope(State())
    scope.under("a").keep("b", Count(0))
    scope.under("a/b").keep("b", Count(0))
    with pytest.raises(RuntimeError, match="two parts"):
        scope.under("a").keep("b", Count(0))


@pytest.mark.parametrize("key", [1, "01"], ids=["large key", "large tie"])
def test_one_large_key_keeps_no_checkpoint_from_being_taken_and_is_written_once(tmp_path, key):
    inputs = [{"path": f"{name}.jsonl", "follow": True} for name in "ab"]
    job = {"join": {"key": "n", "sorted": True}, "memory": "64K", "inputs": inputs, "outputs": OUT}
    (tmp_path / "a.jsonl").write_text(lines([{"n": key}, {"n": 2}]))
    (tmp_path / "b.jsonl").touch()
    records, sizes = [{"n": key, "i": i, "pad": "x" * 200} for i in range(1200)], []

    async def feed():
        rig.start()
        for first in range(0, len(records), 200):
            append(tmp_path / "b.jsonl", lines(records[first : first + 200]))
            await rig.settle()
            read = {tuple(name): part for name, part in checkpoint(tmp_path)["parts"]}
            assert read["inputs", "b.jsonl", "source"]["counts"]["read"] == first + 200
            sizes.append({path.name: path.stat().st_mtime_ns for path in tmp_path.glob("job.state/records/*")})
        await rig.stop(kill=True)

    with Rig(tmp_path, job).patched(8192) as rig:
        run_virtually(feed())
        assert len(sizes[-2].items() & sizes[-1].items()) >= len(sizes[-2]) - 2 > 2
        run_virtually(rig.run(a=[{"n": 3}], b=[{"n": 3}]))
    assert rig.records() == records
    assert not list(tmp_path.glob("job.state/records/*"))


def test_a_damaged_file_of_records_is_refused(tmp_path):
    job = {"merge": {"key": "n", "window": 999}, "inputs": [{"path": "a.jsonl", "follow": True}], "outputs": OUT}
    with Rig(tmp_path, job).patched() as rig:
        run_virtually(rig.run(a=[{"n": n} for n in range(900)]))
        for path in tmp_path.glob("job.state/records/*"):
            path.write_bytes(path.read_bytes().replace(b"123", b"124"))
        assert "damaged" in run_virtually(rig.run()).problem


def test_a_glob_frees_the_files_that_it_has_retired_and_keeps_their_counts(tmp_path):
    job = {"merge": {"key": "n", "window": 1}, "inputs": [{"path": "in-*.jsonl", "follow": True}], "outputs": OUT}

    def alive():
        gc.collect()
        return [each for each in gc.get_objects() if isinstance(each, Member | Input)]

    async def come_and_go():
        of_other_tests = alive()
        rig.start()
        for n in range(20):
            append(tmp_path / f"in-{n}.jsonl", lines([{"n": n}]))
            await rig.settle(2)
            (tmp_path / f"in-{n}.jsonl").unlink()
        await rig.settle(15)
        assert len(alive()) - len(of_other_tests) <= 4
        return await rig.stop()

    with Rig(tmp_path, job).patched() as rig:
        summary = run_virtually(come_and_go())
    assert summary["inputs"] == [{"name": "in-*.jsonl", "read": 20, "skipped": 0, "rejected": 0}]
    assert rig.numbers() == list(range(20))
    assert not any("19" in name for name, _ in checkpoint(tmp_path)["parts"])


def test_a_held_record_keeps_its_label_when_its_file_has_gone(tmp_path):
    options = {"key": "n", "duplicates": "last", "label": "from"}
    job = {"merge": options, "inputs": [{"path": "in-*.jsonl", "follow": True}], "outputs": OUT}
    with Rig(tmp_path, job).patched() as rig:
        run_virtually(rig.run(**{"in-a": [{"n": 5}], "in-b": [{"n": 1}, {"n": 6}]}))
        (tmp_path / "in-a.jsonl").unlink()
        run_virtually(rig.run(**{"in-b": [{"n": 7}]}))
    assert [record["from"] for record in rig.records()] == ["in-b.jsonl", "in-a.jsonl", "in-b.jsonl"]


@pytest.mark.parametrize("follow", [True, False])
def test_a_glob_leaves_out_what_the_job_writes(tmp_path, follow):
    job = {"merge": {}, "rejects": "bad.jsonl", "summary": "summary.jsonl", "state": "s"}
    job |= {"inputs": [{"path": "**/*.jsonl", "follow": follow}], "outputs": [{"path": "o{n}.jsonl", "roll": 1}]}

    (tmp_path / "a.jsonl").write_text('{"n":1}\n{bad\n{"n":2}\n')
    with Rig(tmp_path, job).patched() as rig:
        for _ in range(2):
            assert run_virtually(rig.run())["written"] == 2
    assert len(rig.records("bad.jsonl")) == 1


def test_the_table_of_a_lookup_has_its_rejects_listed_once(tmp_path):
    (tmp_path / "b.csv").write_text("n\n1\n2,bad\n")
    inputs = [{"path": "a.jsonl", "follow": True}, {"path": "b.csv"}]
    job = {"join": {"key": "n", "lookup": True}, "rejects": "bad", "max_rejects": 1, "inputs": inputs, "outputs": OUT}
    with Rig(tmp_path, job).patched() as rig:
        for _ in range(3):
            run_virtually(rig.run(a=[{"n": 1}]))
    assert rig.numbers() == [1, 1, 1] and len(rig.records("bad")) == 1


def test_the_newest_of_a_key_is_held_while_a_glob_is_empty(tmp_path):
    job = {"merge": {"key": "n", "duplicates": "last"}, "inputs": [{"path": "in-*", "follow": True}], "outputs": OUT}

    async def come_and_go():
        rig.start()
        for name, numbers in (("in-a", (1, 9)), ("in-b", (9, 10))):
            append(tmp_path / name, lines({"n": n, "from": name} for n in numbers))
            await rig.settle()
            (tmp_path / name).unlink()
            await rig.settle(10)
        await rig.stop()

    with Rig(tmp_path, job).patched() as rig:
        run_virtually(come_and_go())
    assert rig.records() == [{"n": 1, "from": "in-a"}, {"n": 9, "from": "in-b"}]


def test_the_state_may_share_a_folder_with_the_inputs(tmp_path):
    job = {"state": ".", "merge": {}, "inputs": [{"path": "*.jsonl", "follow": True}], "outputs": OUT}
    with Rig(tmp_path, job).patched() as rig:
        assert run_virtually(rig.run(a=[{"n": 1}]))["written"] == 1


def test_a_reader_tells_inputs_apart_after_one_is_retired(tmp_path):
    async def read():
        append(tmp_path / "in-a.jsonl", lines([{"n": 1}, {"n": 2}]))
        append(tmp_path / "other.jsonl", "")
        inputs = [sm.read(tmp_path / name, follow=True) for name in ("in-*.jsonl", "other.jsonl")]
        async with sm.merge_greedy(*inputs) as records:
            await asyncio.sleep(3)
            (tmp_path / "in-a.jsonl").unlink()
            await asyncio.sleep(10)
            append(tmp_path / "other.jsonl", lines([{"n": 3}]))
            return [(await anext(records.tagged()))[0] for _ in range(3)]

    with Rig(tmp_path, {}).patched():
        assert run_virtually(read()) == [0, 0, 1]
