"""Any valid state of some related tables can be synced to any other, unless the changes wait for each other."""

from dataclasses import dataclass
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.daemon.job_rig import toml

_CASE_BLIND = {"sqlite": "text collate nocase", "postgres": "citext", "mariadb": "varchar(9)"}


@dataclass(frozen=True)
class Table:
    name: str
    parents: tuple  # for each foreign key: its column, the parent table and that one's column, and its action
    has_unique: bool
    ignores_case: bool

    def definition(self, kind):
        text = _CASE_BLIND[kind] if self.ignores_case else "integer"
        columns = [f"id {text} primary key", f"code {text}" + " unique" * self.has_unique, "v integer"]
        columns += [f"{column} {text}" for column, *_ in self.parents]
        columns += ["extra integer default 0", "twice integer generated always as (2 * v) stored"]
        keys = [f"foreign key ({own}) references {to} ({its}) on delete {how}" for own, to, its, how in self.parents]
        return f"create table {self.name} ({', '.join(columns + keys)})"

    @property
    def fields(self):
        return ["id", "code", "v", *(column for column, *_ in self.parents)]

    def spelt(self, field, value):
        return f"k{value}" if self.ignores_case and field != "v" and value is not None else value


@st.composite
def schemas(draw):
    tables, ignores_case = [], draw(st.booleans())
    for name in "abc"[: draw(st.integers(1, 3))]:
        has_unique, parents = draw(st.booleans()), []
        for to, by_code in [*((each.name, each.has_unique) for each in tables), (name, False)]:
            if draw(st.integers(0, 2)):
                its = draw(st.sampled_from(["id", "id", "code"] if by_code else ["id"]))
                parents.append((f"to_{to}", to, its, draw(st.sampled_from(["no action", "cascade", "set null"]))))
        tables.append(Table(name, tuple(parents), has_unique, ignores_case))
    return tables


def state_of(random, tables):
    """By table and key, each row. None refers to itself, and few to each other."""
    state = {}
    for table in tables:
        ids = random.sample(range(6), random.randint(2, 4))
        codes = random.sample(range(8), len(ids))
        rows = state[table.name] = {
            id: {"id": id, "code": code, "v": random.randint(0, 1)} for id, code in zip(ids, codes, strict=True)
        }
        for own, to, its, _ in table.parents:
            for place, row in enumerate(rows.values()):
                others = [each[its] for each in state[to].values() if each is not row]
                row[own] = random.choice(
                    [None, *(others[:place] if to == table.name and random.random() < 0.9 else others)]
                )
    return state


def has_an_order(tables, old, new):
    """Whether the rows can be changed one by one, with every state on the way a valid one."""

    def is_valid(done):
        rows = {t.name: [(new if (t.name, id) in done else old)[t.name].get(id) for id in range(6)] for t in tables}
        values = {(t.name, f): [row[f] for row in rows[t.name] if row] for t in tables for f in t.fields}
        return all(
            (not t.has_unique or len(set(values[t.name, "code"])) == len(values[t.name, "code"]))
            and all(set(values[t.name, own]) <= {None, *values[to, its]} for own, to, its, _ in t.parents)
            for t in tables
        )

    @cache
    def reaches_the_end(done):
        return is_valid(done) and (done == changes or any(reaches_the_end(done | {each}) for each in changes - done))

    changes = {(name, id) for name in old for id in range(6) if old[name].get(id) != new[name].get(id)}
    return reaches_the_end(frozenset())


def rows_of(table, state, extra):
    return sorted(
        (*(table.spelt(field, row[field]) for field in table.fields), extra(id), 2 * row["v"])
        for id, row in state[table.name].items()
    )


def fill(database, tables, state):
    statements = ["create extension if not exists citext"] * (database.kind == "postgres")
    statements += [f"drop table if exists {name}" for name in "cba"] + [
        each.definition(database.kind) for each in tables
    ]
    for table in tables:
        rows = [
            {f: repr(table.spelt(f, v)).replace("None", "null") for f, v in row.items()}
            for row in state[table.name].values()
        ]
        statements += [f"insert into {table.name} (id, extra) values ({row['id']}, 7)" for row in rows]
        for row in rows:
            sets = ", ".join(f"{field} = {value}" for field, value in row.items())
            statements.append(f"update {table.name} set {sets} where id = {row['id']}")
    database.run(*statements)


@settings(max_examples=settings().max_examples * 3 // 5)
@given(tables=schemas(), random=st.randoms(use_true_random=True))
def test_any_state_is_synced_to_any_other(database, quick_cli, tmp_path, tables, random):
    old, new = state_of(random, tables), state_of(random, tables)
    fill(database, tables, old)
    for table in tables:
        rows = [[table.spelt(field, row[field]) for field in table.fields] for row in new[table.name].values()]
        for row in rows:  # a key that is in the table may be spelt in another way
            row[0] = row[0].upper() if table.ignores_case and int(row[0][1:]) in old[table.name] else row[0]
        lines = [table.fields, *(["" if value is None else str(value) for value in row] for row in rows)]
        (tmp_path / f"{table.name}.csv").write_text("".join(",".join(line) + "\n" for line in lines))
    names = random.sample(list(old), len(old))
    job = {
        "summary": "summary.json",
        "inputs": [{"name": name, "path": f"{name}.csv"} for name in names],
        "outputs": [{"input": n, "path": database.table(n), "write": "sync", "max_deleted": "100%"} for n in names],
    }
    (tmp_path / "job.toml").write_text(toml(job))

    if (outcome := quick_cli("run", "job.toml")).code:
        assert outcome.code == 3 and not has_an_order(tables, old, new), outcome.stderr
        assert "cycle" in outcome.stderr or any(its == "code" for each in tables for _, _, its, _ in each.parents)
        new = old
    else:
        assert quick_cli("run", "job.toml").code == 0
        assert '"written": 0,\n  "flags"' in (tmp_path / "summary.json").read_text()
    for table in tables:
        assert database.rows(table.name) == rows_of(table, new, lambda id: 7 * (id in old[table.name]))  # noqa: B023


def test_a_swap_names_its_constraint_and_succeeds_if_that_can_wait(postgres, sync):
    postgres.run(
        "create table t (id integer primary key, v integer constraint one_each unique)",
        "insert into t values (1, 1), (2, 2)",
    )
    sync(postgres, "id,v\n1,2\n2,1\n").assert_error(3, "a.csv, line 2", "cycle of changes under one_each", "DEFERRABLE")
    postgres.run("alter table t drop constraint one_each, add unique (v) deferrable")
    assert (sync(postgres, "id,v\n1,2\n2,1\n").code, postgres.rows()) == (0, [(1, 2), (2, 1)])


@pytest.mark.parametrize("step", [1, -1])
def test_long_chains(database, sync, step):
    database.run(
        "create table t (id integer primary key, place integer unique, up integer, foreign key (up) references t (id))"
    )
    for shift in (0, step):
        rows = [(n, n + shift, n + step if 0 <= n + step < 300 else None) for n in range(300)]
        text = "".join(f"{n},{place},{'' if up is None else up}\n" for n, place, up in rows)
        assert (sync(database, f"id,place,up\n{text}").code, database.rows()) == (0, rows)


def test_a_constraint_on_an_expression_is_met_by_trying(sqlite, sync):
    sqlite.run("create table t (id integer primary key, v integer)", "create unique index i on t (abs(v))")
    for shift in (1, 2, 1):
        assert sync(sqlite, "id,v\n" + "".join(f"{n},{n + shift}\n" for n in range(50))).code == 0


def test_a_child_that_stays_is_not_lost_with_its_parent(database, sync):
    database.run(
        "create table t (id integer primary key, up integer, foreign key (up) references t (id) on delete cascade)"
    )
    database.run("insert into t values (1, null), (2, 1), (3, 2)")
    sync(database, "id,up\n1,\n3,2\n").assert_error(3, "still refer")
    assert (sync(database, "id,up\n1,\n", "--max-deleted", 2).code, database.rows()) == (0, [(1, None)])


def test_the_record_that_would_fail_the_commit_is_found(postgres, sqlite, write):
    for database in (postgres, sqlite):
        database.run(
            "create table t (id integer primary key, up integer references t (id) deferrable initially deferred)"
        )
        write(database, text := "id,up\n1,2\n3,9\n2,1\n4,1\n").assert_error(3, "a.csv, line 3")
        assert write(database, text, "--rejects", "bad.jsonl").code == 0
        assert database.rows() == [(1, 2), (2, 1), (4, 1)]


def test_a_refusal_that_undoes_the_transaction_loses_no_other_row(sqlite, write):
    sqlite.run(
        "create table t (id integer check (id <> 3), v unique on conflict rollback)", "insert into t values (0, 0)"
    )
    assert write(sqlite, "id,v\n1,1\n2,1\n3,3\n4,4\n", "--write", "replace", "--rejects", "bad.jsonl").code == 0
    assert sqlite.rows() == [(1, 1), (4, 4)]


def sync_all(database, quick_cli, files, appended="", **texts):
    inputs = [{"name": name, "path": f"{name}.csv"} for name in texts]
    writes = {name: "append" if name in appended else "sync" for name in texts}
    outputs = [{"input": name, "path": database.table(name), "write": writes[name]} for name in texts]
    files(job_toml=toml({"inputs": inputs, "outputs": outputs}), **{f"{name}_csv": texts[name] for name in texts})
    return quick_cli("run", "job.toml")


def test_a_cascade_through_another_table_takes_no_row_that_stays(database, quick_cli, files):
    database.run("create table a (id integer primary key)", "insert into a values (1), (2)")
    for name, parent in ("ba", "cb"):
        key = f"foreign key (id) references {parent} (id) on delete cascade"
        database.run(f"create table {name} (id integer primary key, {key})", f"insert into {name} values (1), (2)")
    sync_all(database, quick_cli, files, a="id\n2\n", c="id\n1\n2\n").assert_error(3, "still refer")
    assert sync_all(database, quick_cli, files, a="id\n2\n", c="id\n2\n").code == 0
    assert database.rows("b") == database.rows("c") == [(2,)]


def test_a_cascade_that_comes_back_takes_no_row_that_stays(database, quick_cli, files):
    to_b = "foreign key (b) references b (id) on delete cascade"
    is_sqlite = database.kind == "sqlite"
    database.run(
        f"create table a (id integer primary key, b integer{f', {to_b}' * is_sqlite})",
        "create table b (id integer primary key, a integer, foreign key (a) references a (id) on delete cascade)",
        "insert into a values (1, null), (3, null), (4, null)",
        "insert into b values (10, 1)",
        "insert into a values (2, 10)",
        *[f"alter table a add {to_b}"] * (not is_sqlite),
    )
    sync_all(database, quick_cli, files, a="id,b\n2,10\n3,\n4,\n").assert_error(3, "still refer")
    assert sync_all(database, quick_cli, files, a="id,b\n3,\n4,\n").code == 0
    assert (database.rows("a"), database.rows("b")) == ([(3, None), (4, None)], [])


@pytest.mark.parametrize("action", ["cascade", "set null"])
def test_a_cascade_takes_no_record_that_the_run_appends(database, quick_cli, files, action):
    database.run(
        "create table a (id integer primary key)",
        f"create table b (id integer, a integer, foreign key (a) references a (id) on delete {action})",
        "insert into a values (1), (2), (3)",
    )
    sync_all(database, quick_cli, files, "b", a="id\n1\n2\n", b="id,a\n10,1\n11,3\n").assert_error(3, "b, line 3")
    assert sync_all(database, quick_cli, files, "b", a="id\n1\n2\n4\n", b="id,a\n10,1\n11,4\n").code == 0
    assert database.rows("b") == [(10, 1), (11, 4)]


def test_a_change_moves_only_the_children_that_are_to_move(database, quick_cli, files):
    database.run(
        "create table a (id integer primary key, code integer unique)",
        "create table b (id int primary key, code int, foreign key (code) references a (code) on update cascade)",
        *(f"insert into {name} values (1, 7)" for name in "ab"),
    )
    sync_all(database, quick_cli, files, a="id,code\n1,8\n2,7\n", b="id,code\n1,7\n").assert_error(3, "still refer")
    assert sync_all(database, quick_cli, files, a="id,code\n1,8\n2,7\n", b="id,code\n1,8\n").code == 0
    assert database.rows("b") == [(1, 8)]
