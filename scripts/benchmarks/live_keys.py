"""A daemon that follows orders, and groups or dedupes them: python -m benchmarks.live_keys TASK FOLDER.

There is an order a millisecond. The clock runs until the daemon has written all that it can.
"""

import json
import sys
import time
from pathlib import Path

from benchmarks.watched import OUTPUT, watching

_OPTIONS = {"group": 'every = "100s"', "dedupe": 'within = "100s"'}
_IN_A_PERIOD = 100_000


def main(task: str, folder: str) -> None:
    path = Path(folder, "orders.csv")
    with path.open() as file:
        count = sum(1 for _ in file) - 1
    last = count if task == "dedupe" else count // _IN_A_PERIOD * _IN_A_PERIOD - 1
    Path("job.toml").write_text(
        f'[{task}]\nkey = "order"\ntime = "time"\n{_OPTIONS[task]}\n'
        f"[[inputs]]\npath = {json.dumps(str(path))}\nfollow = true\n"
        f'[[outputs]]\npath = "{OUTPUT}"\ncolumns = ["order"]\n'
    )
    size = sum(len(f'{{"order":"o{order}"}}\n') for order in range(1, last + 1))
    with watching(["streammerge", "run", "job.toml"], "the job is running") as process:
        start = time.monotonic()
        process.until_written(size)
        process.report(time.monotonic() - start)
    assert OUTPUT.stat().st_size == size
    Path("out.txt").write_text(str(last))


main(*sys.argv[1:])
