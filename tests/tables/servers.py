"""Real PostgreSQL and MariaDB servers on free loopback ports, and SQLite, behind one face."""

import glob
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from urllib.parse import quote, urlsplit

from tests.brokers.servers import require
from tests.daemon.job_rig import eventually, free_port

PASSWORD = "s3cr3t/p@ss#w0rd"
_numbers = count()


@dataclass
class Database:
    """An empty one. Statements are written with double quotes around names."""

    kind: str
    url: str
    connect: object
    cut_off: object = None  # ends every connection to it but the caller's
    crashed: object = None  # a context in which its server is down, having been stopped without warning

    @property
    def name(self):
        return self.url.rpartition("/")[2]

    def for_login(self, *rights):
        """The same database for a new login, which is called {} in the statements that give it its rights."""
        login = f"u{next(_numbers)}"
        password = "password" if self.kind == "postgres" else "identified by"
        account = login if self.kind == "postgres" else f"{login}@'127.0.0.1'"
        self.run(f"create user {account} {password} 'pw'", *(each.replace("{}", account) for each in rights))
        return replace(self, url=re.sub("//.*@", f"//{login}:pw@", self.url))

    def table(self, name="t"):
        return f"{self.url}#{name}"

    def run(self, *statements):
        """Gives the rows of the last."""
        with closing(self.connect()) as connection:
            for statement in statements:
                (cursor := connection.cursor()).execute(statement)
            return list(cursor.fetchall()) if cursor.description else None

    def rows(self, table="t"):
        return self.run(f"select * from {table} order by 1")

    def tables(self):
        query = {
            "sqlite": "select name from sqlite_master where type = 'table'",
            "postgres": "select tablename from pg_tables where schemaname = 'public'",
            "mariadb": "show tables",
        }
        return sorted(name for (name,) in self.run(query[self.kind]))


def sqlite_at(path):
    sqlite3.connect(path).close()
    return Database("sqlite", str(path), lambda: sqlite3.connect(path, timeout=30, isolation_level=None))


@contextmanager
def _running(set_up, command, answers, stop, user):
    """None runs as root, so its folder must be one that another user can reach. Gives `crashed`."""

    def start():
        processes.append(process := subprocess.Popen(command(folder), **options))
        eventually(lambda: process.poll() is None and answers(), "an answer from the server")

    def end():
        with processes.pop() as process:
            process.send_signal(stop)

    @contextmanager
    def crashed():
        end()
        try:
            yield
        finally:
            start()

    options, processes = {"user": user, "cwd": "/"} if os.geteuid() == 0 else {}, []
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, open(f"{folder}/log", "w") as log:
        if options:
            shutil.chown(folder, user)
        options |= {"stdout": log, "stderr": log, "env": os.environ | {"TMPDIR": folder, "LOCPATH": folder}}
        for each in set_up(folder):
            subprocess.run(each, check=True, **options)
        try:
            start()
            yield crashed
        finally:
            end()


def _answers(connect, error):
    with suppress(error):
        connect().close()
        return True
    return False


@contextmanager
def postgres(*settings, locales=()):
    """Gives what makes a database."""
    programs = max(glob.glob("/usr/lib/postgresql/*/bin"), default=None) or os.path.dirname(
        shutil.which("initdb") or ""
    )
    require(module="psycopg", program=os.path.join(programs, "initdb"))
    import psycopg

    port = free_port()

    def connect(name="postgres"):
        return psycopg.connect(host="127.0.0.1", port=port, user="me", password=PASSWORD, dbname=name, autocommit=True)

    def set_up(folder):
        with open(f"{folder}/password", "w") as file:
            file.write(PASSWORD)
        login = ["-U", "me", "-A", "md5", "--pwfile", f"{folder}/password"]
        yield [f"{programs}/initdb", "-D", f"{folder}/data", *login, "-E", "UTF8", "--locale", "C", "--no-sync"]
        yield from (["localedef", "-i", name, "-f", "UTF-8", f"{folder}/{name}.UTF-8"] for name in locales)

    def command(folder):
        where = ["-h", "127.0.0.1", "-p", str(port), "-k", ""]
        return [
            f"{programs}/postgres",
            "-D",
            f"{folder}/data",
            *where,
            "-F",
            *(f"--{each}" for each in ("timezone=Asia/Tokyo", *settings)),
        ]

    def make():
        name = f"d{next(_numbers)}"
        (admin := Database("postgres", "", connect)).run(f"create database {name}")
        others = f"select pg_terminate_backend(pid) from pg_stat_activity where datname = '{name}'"
        url = f"postgresql://me:{quote(PASSWORD, safe='')}@127.0.0.1:{port}/{name}"
        return Database("postgres", url, lambda: connect(name), lambda: admin.run(others), crashed)

    with _running(
        set_up, command, lambda: _answers(connect, psycopg.OperationalError), signal.SIGQUIT, "postgres"
    ) as crashed:
        yield make


@contextmanager
def mariadb(*settings):
    require(module="pymysql", program="mariadbd")
    import pymysql

    port = free_port()
    small = ["--no-defaults", "--innodb-log-file-size=16M", "--innodb-flush-log-at-trx-commit=0"]

    def connect(name=None):
        where = {"host": "127.0.0.1", "port": port, "database": name}
        return pymysql.connect(**where, user="me", password=PASSWORD, autocommit=True, sql_mode="ANSI_QUOTES")

    def set_up(folder):
        with open(f"{folder}/init.sql", "w") as file:
            file.write(f"grant all on *.* to me@'127.0.0.1' identified by '{PASSWORD}' with grant option;\n")
        yield ["mariadb-install-db", *small, f"--datadir={folder}/data", "--skip-test-db"]

    def command(folder):
        where = ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder}/socket", "--skip-name-resolve"]
        lax = ["--sql-mode=", "--default-time-zone=+09:00", "--character-set-server=utf8mb4"]
        return [
            "mariadbd",
            *small,
            f"--datadir={folder}/data",
            *where,
            *lax,
            *settings,
            f"--init-file={folder}/init.sql",
        ]

    def make():
        name = f"d{next(_numbers)}"
        (admin := Database("mariadb", "", connect)).run(f"create database {name}")

        def cut_off():
            for (id,) in admin.run(f"select id from information_schema.processlist where db = '{name}'"):
                with suppress(pymysql.Error):  # it has just ended
                    admin.run(f"kill {id}")

        return Database("mariadb", f"mysql://me:{PASSWORD}@127.0.0.1:{port}/{name}", lambda: connect(name), cut_off)

    with _running(set_up, command, lambda: _answers(connect, pymysql.Error), signal.SIGKILL, "mysql"):
        yield make


@contextmanager
def pgbouncer(database):
    """A PostgreSQL database behind a pooler that may give each transaction another session."""
    require(program="pgbouncer")
    import psycopg

    port, behind = free_port(), urlsplit(database.url)
    url = database.url.replace(f":{behind.port}/", f":{port}/")

    def set_up(folder):
        with open(f"{folder}/users", "w") as file:
            file.write(f'"me" "{PASSWORD}"\n')
        with open(f"{folder}/ini", "w") as file:
            file.write(
                f"[databases]\n* = host=127.0.0.1 port={behind.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
                f"listen_port = {port}\nunix_socket_dir =\nauth_file = {folder}/users\npool_mode = transaction\n"
                "server_round_robin = 1\nmin_pool_size = 3\n"
            )
        return []

    answers = partial(_answers, partial(psycopg.connect, url), psycopg.OperationalError)
    with _running(set_up, lambda folder: ["pgbouncer", f"{folder}/ini"], answers, signal.SIGKILL, "postgres"):
        yield replace(database, url=url)
