"""Reading and syncing a table in PostgreSQL, beside psql."""

import sys
from collections.abc import Iterator

from benchmarks.job import US, Contender, Data, Job, program


def jobs(data: Data) -> Iterator[Job]:
    if not all(Contender("", "", needs).available for needs in ("psql", "psycopg")):
        return print("Tables are left out: PostgreSQL is not installed.", file=sys.stderr)
    rows = data.set("sorted", 2_000_000)
    for task, name, ratio, megabytes in (
        ("read", "PostgreSQL to CSV", 1.5, None),
        ("sync", "sync, --memory 256M", 1, 400),
        ("history", "sync --history, --memory 256M", 2, 400),
    ):
        both = [program(who, "table_load", who, task, rows.folder) for who in (US, "psql")]
        yield Job(name, both, [rows], "out.txt", "bytes", ["psql"], ratio, most_megabytes=megabytes, self_timed=True)
    return None
