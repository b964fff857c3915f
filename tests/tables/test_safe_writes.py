"""Every way of writing is as safe as a sync."""

import pytest

import streammerge as sm
from tests.daemon.job_rig import toml

NAMES = "id,name\n1,Ana\n2,Bob\n3,Cy\n"


def test_apply_leaves_alone_what_new_lacks_and_survives_a_cut_export(database, people, quick_cli, files):
    def apply(text, *options):
        files(a_csv=text)
        return quick_cli(
            "diff", database.table(), "a.csv", "-k", "id", "-o", database.table(), "--write", "apply", *options
        )

    apply("id,name\n1,Ana\n").assert_error(3, "2 of 3", "--max-deleted 50%")
    assert apply(NAMES).code == 0
    assert database.rows() == [people[0], (2, "Bob", "", "b"), people[2]]
    assert apply("id,name\n1,Ana\n", "--max-deleted", "2").code == 0


def test_replace_shrinks_a_table_only_so_far(database, people, write):
    write(database, "id,name\n9,Di\n", "--write", "replace").assert_error(3, "2 of 3", "--max-deleted")
    assert write(database, "id,name\n9,Di\n", "--write", "replace", "--max-deleted", "100%").code == 0


@pytest.mark.parametrize("action", ["cascade", "set null", "restrict"])
def test_replace_touches_no_other_table(database, people, write, quick_cli, files, action):
    database.run(
        f"create table c (id integer, foreign key (id) references t (id) on delete {action})",
        "insert into c values (1)",
    )
    write(database, NAMES, "--write", "replace").assert_error(3, "--write sync")
    assert (database.rows(), database.rows("c")) == (people, [(1,)])
    outputs = [{"input": name, "path": database.table(name), "write": "replace"} for name in "ct"]
    inputs = [{"name": "t", "path": "a.csv"}, {"name": "c", "path": "c.csv"}]
    files(c_csv="id\n2\n", job_toml=toml({"inputs": inputs, "outputs": outputs}))
    assert (quick_cli("run", "job.toml").code, database.rows("c")) == (0, [(2,)])


def test_any_command_syncs_by_the_primary_key_or_else_by_its_own(database, people, quick_cli, files):
    files(a_csv="id,zip\n1,7\n2,7\n3,8\n", b_csv="zip,note\n7,x\n8,y\n", c_csv="name,note\nAna,z\n")
    to_table = "-o", database.table(), "--write", "sync"
    assert quick_cli("join", "a.csv", "b.csv", "-k", "zip", *to_table).code == 0
    assert quick_cli("sort", "c.csv", "-k", "name", *to_table, "--only", "changed").code == 0
    assert database.rows() == [(1, "Ana", "7", "z"), (2, "Bo", "7", "x"), (3, "Cy", "8", "y")]
    quick_cli("merge", "c.csv", *to_table).assert_error(2, "lack the primary key", "-k")
    quick_cli("merge", "c.csv", "-o", database.table("u"), "--write", "sync").assert_error(2, "no primary key")
    quick_cli("merge", "c.csv", "--follow", *to_table).assert_error(2, "never ends")
    quick_cli("merge", "c.csv", "-o", database.table(), "--history").assert_error(2, "--write sync")


def test_an_upsert_leaves_alone_what_a_record_lacks(database, people, sync, quick_cli):
    database.run("alter table t add kind varchar(9) default 'usual'")
    text = '{"id":1,"note":null,"kind":"odd"}\n{"id":2,"name":"Bob"}\n{"id":3}\n{"id":4,"name":"Di"}\n'
    assert "1 new, 0 deleted, 2 changed, 1 identical" in sync(database, text, "--only", "new,changed").stderr
    after = [(1, "Ana", "01067", None, "odd"), (2, "Bob", "", "b", "usual"), (3, "Cy", None, "c", "usual")]
    assert database.rows() == [*after, (4, "Di", None, None, "usual")]
    options = "-k", "id", "--only", "new,changed", "-o", database.table(), "--write", "apply"
    assert quick_cli("diff", database.table(), "a.jsonl", *options).code == 0
    assert database.rows()[:3] == after


async def test_so_does_one_of_python_s_records(database, people):
    await sm.sync([{"id": 1, "note": "x"}, {"id": 2, "name": "Bob"}], database.table(), only="new,changed")
    await sm.merge_greedy([{"id": 3, "zip": "1"}, {"id": 1}]).write(database.table(), write="sync", only="changed")
    assert database.rows() == [(1, "Ana", "01067", "x"), (2, "Bob", "", "b"), (3, "Cy", "1", "c")]


@pytest.mark.parametrize("how", ["sync", "apply"])
def test_an_older_record_leaves_a_newer_row_alone(database, quick_cli, files, how):
    database.run("create table t (id integer primary key, v integer, day date)")
    database.run("insert into t values (1, 0, '2024-02-01'), (2, 0, '2024-02-01'), (3, 0, '2024-02-01')")
    files(a_csv="id,v,day\n1,1,2024-01-31\n2,1,2024-02-01\n3,2,2024-03-01\n3,1,2024-02-15\n")
    command = ["sync", "a.csv"] if how == "sync" else ["diff", database.table(), "a.csv", "--write", "apply", "-o"]
    assert quick_cli(*command, database.table(), "-k", "id", "--only", "new,changed", "--newest", "day").code == 0
    assert database.run("select v from t order by id") == [(0,), (1,), (2,)]


def test_columns_are_added_on_request(database, people, sync, write):
    text = "id,age\n1,30\n2,\n3,5\n"
    sync(database, text).assert_error(2, "--add-columns")
    assert "2 changed" in sync(database, text, "--add-columns").stderr
    assert write(database, "id,name,born\n4,Di,2024-01-31\n", "--add-columns").code == 0
    assert database.run("select age, born is null from t order by id") == [(30, 1), (None, 1), (5, 1), (None, 0)]


def test_an_unread_record_holds_back_only_its_own_table_s_deletions(database, quick_cli, files):
    for name in "tu":
        database.run(f"create table {name} (id integer primary key)", f"insert into {name} values (1), (2), (3)")
    job = {
        "rejects": "bad.jsonl",
        "max_rejects": 1,
        "inputs": [{"name": name, "path": f"{name}.csv"} for name in "tu"],
        "outputs": [{"input": name, "path": database.table(name), "write": "sync"} for name in "tu"],
    }
    files(t_csv="id\n1\n2\n3,x\n", u_csv="id\n1\n2\n", job_toml=toml(job))
    assert quick_cli("check", "job.toml").code == quick_cli("run", "job.toml").code == 0
    assert (len(database.rows()), len(database.rows("u"))) == (3, 2)


@pytest.mark.parametrize(
    "statements",
    [
        ["create table p (id integer primary key) partition by list (id)", "create table t partition of p default"],
        ["create table p (id integer primary key)", "create view t as select * from p"],
        ["create table t (id integer)", "create table p (id integer primary key) inherits (t)"],
    ],
    ids=["a partition", "a view", "an heir"],
)
def test_nor_by_any_other_way(postgres, write, statements):
    postgres.run(*statements, "create table c (id integer references p on delete cascade)")
    postgres.run("insert into p values (1)", "insert into c values (1)")
    write(postgres, "id\n1\n", "--write", "replace").assert_error(3, "--write sync")
    assert postgres.rows("c") == [(1,)]


def test_nor_children_that_a_policy_hides(postgres, write):
    postgres.run(
        "create table t (id integer primary key)", "create table c (id integer references t on delete cascade)"
    )
    postgres.run("insert into t values (1)", "insert into c values (1)", "alter table c enable row level security")
    write(postgres.for_login("grant all on t, c to {}"), "id\n1\n", "--write", "replace").assert_error(
        3, "--write sync"
    )
