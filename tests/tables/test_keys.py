"""The database says which keys are the same row."""

import pytest

UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"


def check(database, quick_cli, files, how, declared, stored, given, key="primary key (k)"):
    database.run(
        f"create table t (k {declared}, v integer, extra integer, {key})",
        f"create table child (k {declared}, foreign key (k) references t (k) on delete cascade)",
        f"insert into t values ('{stored}', 1, 7)",
        f"insert into child values ('{stored}')",
    )
    files(a_csv=f"k,v\n{given},2\n")
    if how == "sync":
        assert "0 new, 0 deleted, 1 changed" in quick_cli("sync", "a.csv", database.table()).stderr
        assert quick_cli("sync", "a.csv", database.table(), "--exit-code").code == 0
    else:
        outcome = quick_cli("diff", database.table(), "a.csv", "-k", "k", "-o", database.table(), "--write", "apply")
        assert outcome.code == 0, outcome.stderr
    assert (database.run("select v, extra from t"), len(database.rows("child"))) == ([(2, 7)], 1)


both_ways = pytest.mark.parametrize("how", ["sync", "apply"])


@both_ways
@pytest.mark.parametrize(
    "case",
    [
        ("uuid", UUID, UUID.upper()),
        ("uuid", UUID, UUID.replace("-", "")),
        ("char(5)", "ab", "ab "),
        ("citext", "Ana", "ANA"),
        ("text collate blind", "José", "jose"),
        ("interval", "1 day", "24 hours"),
    ],
)
def test_postgres(postgres, quick_cli, files, how, case):
    postgres.run(
        "create extension citext",
        "create collation blind (provider = icu, locale = 'und-u-ks-level1', deterministic = false)",
    )
    check(postgres, quick_cli, files, how, *case)


@both_ways
@pytest.mark.parametrize(
    "case",
    [("varchar(9)", "José", "jose"), ("varchar(9) collate utf8mb4_bin", "a", "a "), ("uuid", UUID, UUID.upper())],
)
def test_mariadb(mariadb, quick_cli, files, how, case):
    check(mariadb, quick_cli, files, how, *case)


@both_ways
@pytest.mark.parametrize("case", [("text collate nocase", "ana", "ANA"), ("text collate rtrim", "a", "a  ")])
def test_sqlite(sqlite, quick_cli, files, how, case):
    check(sqlite, quick_cli, files, how, *case)


@pytest.mark.parametrize("constraint", ["primary key", "unique"])
def test_the_collation_of_a_constraint(sqlite, sync, constraint):
    sqlite.run(
        f"create table t (k text, v, extra, {constraint} (k collate nocase))", "insert into t values ('a', 1, 7)"
    )
    assert sync(sqlite, "k,v\nA,2\n", "-k", "k").code == 0
    assert sqlite.rows() == [("a", 2, 7)]


def test_two_spellings_of_one_key_are_a_repeat(sqlite, sync):
    sqlite.run("create table t (k text collate nocase primary key, v)", "insert into t values ('a', 1)")
    sync(sqlite, "k,v\na,2\nA,3\n").assert_error(3, "line 3")
    sync(sqlite, "k,v\na,1\nb,2\nB,3\n").assert_error(3, "UNIQUE")


def test_a_record_that_is_set_aside_keeps_the_row_that_it_means(sqlite, quick_cli, files):
    sqlite.run("create table t (k text collate nocase primary key, v integer)", "insert into t values ('a', 1)")
    files(a_csv="k,v\nA,1.5\n")
    options = "--write", "apply", "--rejects", "bad.jsonl", "--max-rejects", 1
    assert quick_cli("diff", sqlite.table(), "a.csv", "-k", "k", "-o", sqlite.table(), *options).code == 0
    assert sqlite.rows() == [("a", 1)]
