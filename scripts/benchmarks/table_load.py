"""Fill a table, and print the seconds and megabytes of a command: python -m benchmarks.table_load WHO TASK FOLDER."""

import os
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.fields import FIELDS
from benchmarks.job import US
from tests.tables.servers import postgres

_COLUMNS = 'id bigint, ts timestamp, "user" text, city text, qty integer, price numeric(10,2), ok boolean, note text'


def merge_statements(path: Path) -> list[str]:
    """MERGE has deleted what its source lacks only since PostgreSQL 17."""
    old, new = (", ".join(f'{side}"{name}"' for name in FIELDS[1:]) for side in ("t.", "s."))
    names = old.replace("t.", "")
    return [
        f"CREATE TEMPORARY TABLE s ({_COLUMNS})",
        f"\\copy s FROM '{path}' CSV HEADER",
        "ANALYZE s",
        f"MERGE INTO t USING s ON t.id = s.id WHEN MATCHED AND ({old}) IS DISTINCT FROM ({new}) "
        f"THEN UPDATE SET ({names}) = ({new}) WHEN NOT MATCHED THEN INSERT VALUES (s.id, {new})",
        "DELETE FROM t WHERE NOT EXISTS (SELECT FROM s WHERE s.id = t.id)",
    ]


def main(who: str, task: str, folder: Path) -> None:
    with postgres() as make:
        database = make()

        def psql(*statements: str) -> list[str]:
            return ["psql", "-q1", "-vON_ERROR_STOP=1", database.url, *(f"-c{each}" for each in statements)]

        fill = f"CREATE TABLE t ({_COLUMNS})", f"\\copy t FROM '{folder / 'old.csv'}' CSV HEADER"
        is_history = task == "history" and who == US  # the peer keeps none
        period = "ADD valid_from timestamp DEFAULT '2024-01-01', ADD valid_to timestamp"
        key = f"{period}, ADD PRIMARY KEY (id, valid_from)" if is_history else "ADD PRIMARY KEY (id)"
        subprocess.run(psql(*fill, f"ALTER TABLE t {key}"), check=True)
        database.run("VACUUM ANALYZE t", "CHECKPOINT")
        os.sync()
        ours = {
            "read": ["merge", database.table(), "-o", "out.csv"],
            "sync": ["sync", str(folder / "new.csv"), database.table(), "-k", "id", "--memory", "256M"],
        }
        theirs = {"read": ["\\copy t TO out.csv CSV HEADER"], "sync": merge_statements(folder / "new.csv")}
        ours["history"], theirs["history"] = [*ours["sync"], "--history"], theirs["sync"]
        started = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", "streammerge", *ours[task]] if who == US else psql(*theirs[task])
        )
        _, status, usage = os.wait4(process.pid, 0)
        print(time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit(process.returncode)
        if task == "read":
            subprocess.run(psql("TRUNCATE t", "\\copy t FROM out.csv CSV HEADER"), check=True)
        if is_history:
            database.run("DELETE FROM t WHERE valid_to IS NOT NULL", "ALTER TABLE t DROP valid_from, DROP valid_to")
        Path("out.txt").write_text(str(database.run("SELECT count(*), sum(hashtext(t::text)) FROM t")))


main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
