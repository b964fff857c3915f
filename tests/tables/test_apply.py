"""A diff that has been through a file may be several, or none."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.daemon.job_rig import toml


@pytest.mark.parametrize("again", ["ana", "ANA"])
def test_changes_of_one_row_are_applied_in_their_order(database, quick_cli, files, again):
    loose = {"sqlite": "text collate nocase"}.get(database.kind, "varchar(9)")
    database.run(f"create table t (k {loose} primary key, v integer)", "insert into t values ('ana', 0)")
    files(a_csv=f"k,v,flag\nana,1,changed\n{'ana' if database.kind == 'postgres' else again},0,changed\n")
    assert quick_cli("merge", "a.csv", "-o", database.table(), "--write", "apply").code == 0
    assert database.rows() == [("ana", 0)]


def test_the_last_change_of_a_row_stays_though_a_constraint_orders_the_writes(database, quick_cli, files):
    database.run(
        "create table t (id integer primary key, v varchar(9) unique)", "insert into t values (1, 'a'), (2, 'b')"
    )
    files(a_csv="id,v,flag\n1,b,changed\n2,c,changed\n1,d,changed\n")
    assert quick_cli("merge", "a.csv", "-o", database.table(), "--write", "apply").code == 0
    assert database.rows() == [(1, "d"), (2, "c")]


@settings(max_examples=settings().max_examples // 2)
@given(st.lists(st.tuples(st.integers(1, 3), st.booleans()), min_size=1, max_size=6))
def test_several_diffs_in_one_file_give_their_result_or_are_refused(database, quick_cli, files, steps):
    database.run("drop table if exists t", "create table t (id integer primary key, v integer)")
    database.run("insert into t values (1, 0)")
    rows, lines = {1: 0}, []
    for value, (id, deletes) in enumerate(steps, 1):
        flag = "new" if id not in rows else "deleted" if deletes else "changed"
        lines.append(f"{id},{value},{flag}\n")
        rows.pop(id) if flag == "deleted" else rows.update({id: value})
    files(a_csv="id,v,flag\n" + "".join(lines))
    done = quick_cli("merge", "a.csv", "-o", database.table(), "--write", "apply", "--max-deleted", "100%")
    assert done.code == 0 or "one diff at a time" in done.stderr
    assert database.rows() == ([(1, 0)] if done.code else sorted(rows.items()))


def test_a_live_job_refuses_a_cascade_between_its_outputs(database, quick_cli, files):
    key = "foreign key (a) references a (id) on delete cascade"
    database.run(
        "create table a (id integer primary key)", f"create table b (id integer primary key, a integer, {key})"
    )
    outputs = [{"path": database.table(name), "write": "apply"} for name in "ba"]
    files(
        in_csv="id,flag\n",
        job_toml=toml({"merge": {}, "inputs": [{"path": "in.csv", "follow": True}], "outputs": outputs}),
    )
    done = quick_cli("run", "job.toml")
    assert (done.code, "would cascade" in done.stderr) == (2, True)


def test_a_diff_of_json_without_records_can_be_applied(database, quick_cli, tmp_path):
    database.run("create table t (id integer primary key)", "insert into t values (1)")
    words = "merge", "a.jsonl", "-o", database.table(), "--write", "apply"
    (tmp_path / "a.jsonl").write_text("")
    assert (quick_cli(*words).code, database.rows()) == (0, [(1,)])
    (tmp_path / "a.jsonl").write_text("{}\n")
    quick_cli(*words).assert_error(3, "no field")
