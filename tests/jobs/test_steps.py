"""Jobs of several steps give what plain Python gives, in any shape and however short their queues are."""

import asyncio
import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import streammerge as sm
from tests.clock import run_virtually
from tests.daemon.job_rig import Daemon, eventually, records_of, toml
from tests.inputs import tiny_blocks
from tests.jobs.graphs import graphs


@given(graphs(), st.sampled_from([16, 64, None]))
def test_any_graph_gives_what_its_model_gives(graph, block):
    with tempfile.TemporaryDirectory() as name, tiny_blocks(block):
        folder = Path(name)
        for path, text in graph.files.items():
            (folder / path).write_text(text)
        (folder / "job.toml").write_text(toml(graph.job))
        run_virtually(sm.run_job(folder / "job.toml"))
        assert {path: records_of(folder / path) for path in graph.expected} == graph.expected


@pytest.fixture
def job(tmp_path, quick_cli):
    (tmp_path / "a.csv").write_text("id,qty\n1,5\n2,x\n3,7\n4,8\n")
    (tmp_path / "b.csv").write_text("id,name\n1,mug\n2,tray\n")

    def run(steps, outputs=({"path": "out.csv"},), command="run", **top):
        inputs = [{"name": name, "path": f"{name}.csv"} for name in "ab"]
        (tmp_path / "job.toml").write_text(toml({**top, "inputs": inputs, "steps": steps, "outputs": list(outputs)}))
        return quick_cli(command, "job.toml")

    return run


JOIN = {"name": "named", "operation": "join", "inputs": ["a", "b"], "key": "id"}


def merge(name, *inputs, **options):
    return {"name": name, "operation": "merge", "inputs": list(inputs), **options}


@pytest.mark.parametrize(
    ("steps", "phrases"),
    [
        ([JOIN | {"inputs": ["a", "bb"]}], ["step named", "no input or step named bb", "Did you mean b?"]),
        ([merge("x", "a", "b", "y"), merge("y", "x")], ["cycle", "x -> y"]),
        ([merge("x", "a")], ["nothing reads the input b"]),
        ([merge("x", "a"), merge("y", "b")], ["nothing reads the step x"]),
        ([merge("a", "a", "b")], ["two inputs or steps are named a"]),
        ([merge("x", "a", "a", "b")], ["step x", "twice"]),
        ([{"name": "x"}], ["no operation"]),
        ([JOIN | {"inputs": ["a"]}, merge("x", "named", "b")], ["step named", "two inputs"]),
        ([JOIN | {"hwo": "left"}], ["step named", "Did you mean how?"]),
        ([JOIN, merge("x", "named", where="nmae = 'mug'")], ["step x", "no field nmae", "Did you mean name?"]),
        ([JOIN, merge("x", "named", where="name > 3")], ["step x", "cannot be compared"]),
        ([JOIN, {"name": "x", "operation": "sort", "key": "nmae"}], ["step x", "Did you mean name?"]),
    ],
)
@pytest.mark.parametrize("command", ["check", "run"])
def test_mistakes_are_found_before_anything_is_written(job, tmp_path, steps, phrases, command):
    job(steps, command=command).assert_error(2, *phrases)
    assert not (tmp_path / "out.csv").exists()


def test_check_shows_each_step_with_its_fields(job):
    outputs = [{"path": "out.csv", "columns": ["name", "next=id + 1"]}, {"path": "b.jsonl", "input": "b"}]
    assert job([JOIN], outputs, "check").stdout.splitlines()[2:] == [
        *("step named: join of a, b", "  fields: id int, qty text, name text"),
        *("step read b: merge of b", "  fields: id int, name text"),
        *("output out.csv (file): from named", "  fields: name text, next int"),
        *("output b.jsonl (file): from read b", "  fields: id int, name text"),
    ]


def test_a_later_failure_names_its_step_and_record_and_publishes_nothing(job, tmp_path):
    (tmp_path / "first.csv").write_text("old")
    outputs = [{"path": "first.csv", "input": "named"}, {"path": "by/{id}.csv", "input": "named"}, {"path": "out.csv"}]
    (tmp_path / "by").mkdir()
    job([JOIN, merge("doubled", "named", columns=["d=toInteger(qty) * 2"])], outputs).assert_error(
        3, "step doubled: a, line 3"
    )
    assert (tmp_path / "first.csv").read_text() == "old"
    assert not (tmp_path / "out.csv").exists() and not any((tmp_path / "by").iterdir())


def test_an_input_is_read_once_for_all_its_readers(job, tmp_path):
    outputs = [{"path": "out.csv"}, {"path": "a.jsonl", "input": "a"}]
    assert job([JOIN, merge("all", "named", "a")], outputs, summary="counts.json").code == 0
    counts = json.loads((tmp_path / "counts.json").read_text())
    assert [(each["name"], each["read"]) for each in counts["inputs"]] == [("a", 4), ("b", 2)]


def test_a_split_feeds_the_outputs_that_name_it(job, tmp_path):
    steps = [merge("all", "a", "b", strategy="left-to-right", columns=["id"]), {"operation": "split"}]
    outputs = [{"path": "0.csv"}, {"path": "all.csv", "input": "all"}, {"path": "1.csv", "where": "id > 2"}]
    assert job(steps, outputs).code == 0
    assert [(tmp_path / f"{name}.csv").read_text().split()[1:] for name in ("0", "1", "all")] == [
        *(["1", "3", "1"], ["4"], ["1", "2", "3", "4", "1", "2"])
    ]
    job([*steps, merge("x", "split")]).assert_error(2, "only one part of the split")


def test_a_slow_output_holds_its_input_back_rather_than_filling_the_disk(tmp_path, monkeypatch):
    from streammerge.connectors.files.sinks import WholeFile
    from streammerge.runtime.spool import Spool

    async def slowly(sink, batch, write=WholeFile.write):
        await asyncio.sleep(0.5 * ("slow" in sink.path))
        await write(sink, batch)

    monkeypatch.setattr(WholeFile, "write", slowly)
    monkeypatch.setattr(Spool, "write", None)
    (tmp_path / "a.csv").write_text("n\n" + "1\n" * 5000)
    outputs = [{"path": "slow.csv"}, {"path": "fast.csv"}]
    (tmp_path / "job.toml").write_text(toml({"merge": {}, "inputs": [{"path": "a.csv"}], "outputs": outputs}))
    with tiny_blocks(256):
        assert run_virtually(sm.run_job(tmp_path / "job.toml")).written == 10_000


def test_each_step_has_its_own_counts(job, tmp_path):
    again = JOIN | {"name": "again", "inputs": ["named", "b"], "how": "semi"}
    assert job([JOIN, again], summary="counts.json").code == 0
    steps = json.loads((tmp_path / "counts.json").read_text())["steps"]
    assert [(step["name"], step["written"], step["unpaired"]) for step in steps] == [
        ("named", 2, {"a": 2, "b": 0}),
        ("again", 2, {"a": 0, "b": 0}),
    ]


def test_a_part_of_a_split_feeds_a_step(job, tmp_path):
    steps = [{"operation": "split", "inputs": ["a"], "parts": 2}, JOIN | {"inputs": ["split.1", "b"]}]
    assert job(steps, [{"path": "odd.csv", "input": "split.0"}, {"path": "out.csv"}]).code == 0
    assert (tmp_path / "odd.csv").read_text().split() == ["id,qty", "1,5", "3,7"]
    assert (tmp_path / "out.csv").read_text().split() == ["id,qty,name", "2,x,tray"]


def test_what_an_expression_gives_is_a_value_for_the_next_step(job, tmp_path):
    (tmp_path / "a.csv").write_text("id;p\n1;2,500\n2;1.234,5\n3;\n")
    steps = [merge("filled", "a", columns=["id", "q=nvl(p, 0)"]), merge("doubled", "filled", columns=["d=q * 2"])]
    assert job(steps, [{"path": "out.jsonl"}, {"path": "b.jsonl", "input": "b"}]).code == 0
    assert records_of(tmp_path / "out.jsonl") == [{"d": 5}, {"d": 2469}, {"d": 0}]


def test_a_run_whose_sample_proves_wrong_starts_again(quick_cli, tmp_path):
    keys = [*map(str, range(2000)), *(f"k{number}" for number in range(300_000))]
    (tmp_path / "a.csv").write_text("\n".join(["id", *keys, ""]))
    assert quick_cli("sort", "a.csv", "-k", "id", "-o", "out.csv").code == 0
    assert (tmp_path / "out.csv").read_text().split() == ["id", *sorted(keys)]


def test_a_step_may_read_the_parts_of_a_split_one_after_another(files, cli, tmp_path):
    steps = [{"name": "sp", "operation": "split", "parts": 2}, {"operation": "group", "inputs": ["sp.0", "sp.1"]}]
    job = {"memory": "1M", "inputs": [{"path": "a.csv"}], "steps": steps, "outputs": [{"path": "o.csv"}]}
    files(a_csv="id\n" + "1234567\n" * 300_000, job_toml=toml(job))
    assert cli("run", "job.toml").code == 0
    assert (tmp_path / "o.csv").read_text() == "count\n300000\n"


def test_a_step_may_have_the_name_of_one_that_is_implied(quick_cli, tmp_path):
    (tmp_path / "a.csv").write_text("id\n1\n2\n")
    steps = [{"name": "read a", "operation": "merge", "where": "id > 1"}]
    outputs = [{"input": "read a", "path": "some.csv"}, {"input": "a", "path": "all.csv"}]
    (tmp_path / "job.toml").write_text(
        toml({"inputs": [{"name": "a", "path": "a.csv"}], "steps": steps, "outputs": outputs})
    )
    assert quick_cli("run", "job.toml").code == 0
    assert [(tmp_path / name).read_text() for name in ("some.csv", "all.csv")] == ["id\n2\n", "id\n1\n2\n"]


@pytest.mark.parametrize("after", [[], [{"operation": "sort", "key": "id"}]])
@pytest.mark.parametrize(("new", "code"), [("1", 0), ("2", 1)])
def test_a_job_has_the_exit_code_that_a_step_asks_for(quick_cli, files, after, new, code):
    steps = [{"operation": "diff", "key": "id", "exit_code": True}, *after]
    job = {"inputs": [{"path": "a.csv"}, {"path": "b.csv"}], "steps": steps, "outputs": [{"path": "o.csv"}]}
    files(a_csv="id\n1\n", b_csv=f"id\n{new}\n", job_toml=toml({"state": "s"} | job))
    assert [quick_cli("run", "job.toml").code for _ in range(2)] == [code, code]


def test_a_check_that_is_stopped_does_not_say_that_all_is_well(files, tmp_path):
    files(a_csv="id\n" + "".join(f"{n}\n" for n in range(200_000)), b_csv="id\n1\n")
    job = {"diff": {"key": "id", "exit_code": True}, "inputs": [{"path": "a.csv"}, {"path": "b.csv"}]}
    with Daemon(tmp_path, job | {"state": "s", "outputs": [{"path": "o.csv"}]}) as daemon:
        daemon.start()
        eventually(lambda: "is running" in daemon.log)
        daemon.process.terminate()
        assert daemon.wait() != 0


@pytest.mark.parametrize("after", [{"operation": "group", "key": "n,ok"}, {"operation": "dedupe", "key": "n,ok"}])
def test_a_declared_type_outlasts_a_merge_with_a_stored_one(quick_cli, files, tmp_path, after):
    inputs = [{"path": "a.csv", "types": {"n": "int", "ok": "bool"}}, {"path": "b.parquet"}]
    job = {"inputs": inputs, "steps": [{"operation": "merge"}, after], "outputs": [{"path": "o.jsonl"}]}
    files(a_csv="n,ok\n007,1\n", b_csv="n,ok\n7,true\n", job_toml=toml(job))
    quick_cli("merge", "b.csv", "-o", "b.parquet")
    assert quick_cli("run", "job.toml").code == 0
    (record,) = map(json.loads, (tmp_path / "o.jsonl").read_text().splitlines())
    assert (record["n"], record["ok"]) == (7, True)


def test_the_differences_of_a_match_are_compared_by_value(quick_cli, files, tmp_path):
    steps = [{"operation": "match", "key": "k", "amount": "v"}, {"operation": "group", "key": "difference"}]
    job = {"inputs": [{"path": "a.csv"}, {"path": "b.csv"}], "steps": steps, "outputs": [{"path": "o.csv"}]}
    files(a_csv="k,v\na,-1.50\n", b_csv="k,v\nb,1.5\n", job_toml=toml(job))
    assert quick_cli("run", "job.toml").code == 0
    assert (tmp_path / "o.csv").read_text() == "difference,count\n-1.50,2\n"
