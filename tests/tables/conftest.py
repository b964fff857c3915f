"""`database` is an empty one of each kind in turn, and `sqlite`, `postgres` and `mariadb` are one each."""

import pytest

from tests.tables import servers


@pytest.fixture(scope="package")
def make_postgres():
    with servers.postgres() as make:
        yield make


@pytest.fixture(scope="package")
def make_mariadb():
    with servers.mariadb() as make:
        yield make


@pytest.fixture(scope="package", params=["sqlite", "postgres", "mariadb"])
def make_database(request):
    return None if request.param == "sqlite" else request.getfixturevalue(f"make_{request.param}")


@pytest.fixture
def database(make_database, tmp_path):
    return make_database() if make_database else servers.sqlite_at(tmp_path / "shop.db")


@pytest.fixture
def sqlite(tmp_path):
    return servers.sqlite_at(tmp_path / "shop.db")


@pytest.fixture
def postgres(make_postgres):
    return make_postgres()


@pytest.fixture
def mariadb(make_mariadb):
    return make_mariadb()


@pytest.fixture
def sync(quick_cli, tmp_path):
    """`sync(database, text, *options)` syncs its table t to CSV, or to JSON Lines."""

    def run(database, text, *options):
        (path := tmp_path / ("a.jsonl" if text.startswith("{") else "a.csv")).write_text(text)
        return quick_cli("sync", path.name, database.table(), *options)

    return run


@pytest.fixture
def write(quick_cli, tmp_path):
    """`write(database, text, *options)` appends CSV to its table t, or writes it in the way that the options say."""

    def run(database, text, *options):
        (tmp_path / "a.csv").write_text(text)
        way = () if "--write" in options else ("--write", "append")
        return quick_cli("merge", "a.csv", "-o", database.table(), *way, *options)

    return run


@pytest.fixture
def people(database):
    """The rows of its table t."""
    database.run(
        "create table t (id integer primary key, name varchar(9) not null unique, zip varchar(9), note varchar(9))",
        "insert into t values (1, 'Ana', '01067', 'a'), (2, 'Bo', '', 'b'), (3, 'Cy', null, 'c')",
    )
    return database.rows()
