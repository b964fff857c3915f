"""Jobs that are fed numbered records and killed at random. `scripts/soak` runs the same trials for longer.

Each has the input "web", posted to with retries under one Idempotency-Key, and the followed file "file",
which is rotated now and then, also while the job is down. `check` gets what was acknowledged on each,
and the records of each output.
"""

import shutil
import signal
import sqlite3
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from fnmatch import fnmatch
from itertools import zip_longest
from pathlib import Path
from random import Random, SystemRandom

import pyarrow.parquet as pq

from tests.connectors.follow.rotators import MODES, Rotator, rotate
from tests.daemon.job_rig import Daemon, append, eventually, lines, records_of

FAR = 10**9  # the key of a last record, which lets an ordered operation release all before it


@dataclass
class Trial:
    operation: dict
    check: Callable
    number: Callable = lambda side, index: 2 * index + side  # the key of an input's record
    inputs: tuple = ("web", "file")
    outputs: list = field(default_factory=lambda: [{"path": "out.jsonl"}])
    ends_web: bool = False
    closes: bool = False  # send FAR at the end
    rotation: str = "create"
    keep: int = 1000  # rotated files
    path: str = "in.jsonl"


def _each_once_in_order(web, file, out):
    assert [record for record in out if record["from"] == "web"] == web
    assert [record for record in out if record["from"] == "file"] == file


def _only_the_file(web, file, out):
    assert out == file


def _in_key_order(web, file, out):
    assert out == sorted(web + file, key=lambda record: record["n"])


def _concatenated(web, file, out):
    assert out == web + file


def _alternating(web, file, out):
    assert out == [record for pair in zip_longest(web, file) for record in pair if record]


def _newest_of_each_key(web, file, out):
    assert out == sorted({record["n"]: record for record in web + file}.values(), key=lambda record: record["n"])


def _diffed(web, file, out):
    old, new = ({record["n"]: record for record in side} for side in (web, file))
    flags = {(True, True): "changed", (True, False): "deleted", (False, True): "new"}
    assert out == [{**new.get(n, old.get(n)), "flag": flags[n in old, n in new]} for n in sorted(old | new)]


def _joined(web, file, out):
    expected = []
    for n in sorted({record["n"] for record in web + file}):
        left, right = ([record["i"] for record in side if record["n"] == n] or [None] for side in (web, file))
        expected += [{"n": n, "a": a, "b": b} for a in left for b in right]
    assert out == expected


def _near(web, file, out):
    pairs = [(a["i"], b["i"]) for a in web for b in file[max(a["i"] - 3, 0) : a["i"] + 3] if 0 <= b["n"] - a["n"] <= 3]
    assert sorted((record["a"], record["b"]) for record in out) == pairs


def _counted_for_each(web, file, out):
    for name, sent in (("web", web), ("file", file)):
        assert [record for record in out if record["from"] == name] == sorted(sent, key=lambda record: record["n"])


def _dealt(web, file, *outs):
    assert list(outs) == [[{**record, "seq": i} for i, record in enumerate(web)][part::3] for part in range(3)]


def _blocks(web, file, out):
    assert out == file[: len(file) // 50 * 50]


def _first_of_each_key(web, file, out):
    _each_once_in_order(web[::2], file[::2], out)


def _summed_by_period(web, file, out):
    sums = Counter()
    for record in web + file:
        sums[record["n"] // 10 * 10, record["from"]] += record["i"]
    assert out == [{"n": n, "from": name, "i": total} for (n, name), total in sorted(sums.items())]


def _diamond(web, file, out, odd):
    every = sorted(web + file, key=lambda record: record["n"])
    assert odd == [record for record in every if record["i"] % 2]
    assert out == [copy for record in every for copy in [record] * (1 + record["i"] % 2)]


_DIAMOND = [
    {"name": "all", "operation": "merge", "key": "n"},
    {"name": "odd", "operation": "merge", "where": "i % 2 = 1"},
    {"name": "both", "operation": "merge", "inputs": ["all", "odd"], "key": "n"},
]
_SORTED = {"key": "n"}
_PAIRED = {"key": "n", "sorted": True, "max_rejects": 0}
_THREE_WAYS = [
    {"path": "out.jsonl"},
    {"connector": "sql", "url": "out.db", "table": "out", "write": "append"},
    {"path": "out-{n}.parquet", "roll": "1h"},
]
_COLUMNS = ["n=nvl(in_a.n, in_b.n)", "a=in_a.i", "b=in_b.i"]
TRIALS = {
    "greedy": Trial({"merge": {}}, _each_once_in_order),
    "rolled": Trial({"merge": {}}, _each_once_in_order, outputs=[{"path": "out-{n}.jsonl", "roll": "3K"}]),
    "left-to-right": Trial({"merge": {"strategy": "left-to-right"}}, _concatenated, ends_web=True),
    "round-robin": Trial({"merge": {"strategy": "round-robin"}}, _alternating, ends_web=True),
    "sorted": Trial({"merge": _SORTED}, _in_key_order, closes=True),
    "newest": Trial(
        {"merge": {**_SORTED, "duplicates": "last"}}, _newest_of_each_key, lambda _, i: i // 3, closes=True
    ),
    "window": Trial(
        {"merge": {**_SORTED, "window": 4}}, _in_key_order, lambda side, i: 2 * (i ^ 3) + side, closes=True
    ),
    "sequence": Trial({"merge": {"strategy": "sequence", "key": "n"}}, _in_key_order),
    "diff": Trial({"diff": _PAIRED}, _diffed, lambda side, i: i * (2 + side), closes=True),
    "join": Trial(
        {"join": {**_PAIRED, "how": "outer", "columns": _COLUMNS}},
        _joined,
        lambda side, i: i // 2 * (2 + side),
        closes=True,
    ),
    "within": Trial({"join": {"time": "n", "within": "0s..3s", "max_rejects": 0, "columns": _COLUMNS}}, _near),
    "per": Trial({"merge": {"strategy": "sequence", "key": "n", "per": "from"}}, _counted_for_each, lambda _, i: i ^ 3),
    "steps": Trial(
        {"steps": _DIAMOND},
        _diamond,
        closes=True,
        outputs=[{"path": "out0.jsonl"}, {"path": "out1.jsonl", "input": "odd"}],
    ),
    "dedupe": Trial(
        {"dedupe": {"key": "from,n", "within": "1h"}}, _first_of_each_key, lambda _, i: i // 2, outputs=_THREE_WAYS
    ),
    "group": Trial(
        {"group": {"key": "from", "time": "n", "every": "10s", "columns": ["i=sum(i)"], "max_rejects": 0}},
        _summed_by_period,
        closes=True,
        outputs=_THREE_WAYS,
    ),
    "routed": Trial({"merge": {}}, _each_once_in_order, outputs=[{"path": "out-{from}.jsonl"}]),
    "split": Trial(
        {"split": {"parts": 3, "number": "seq"}}, _dealt, inputs=("web",), outputs=[{"path": "out{n}.jsonl"}]
    ),
    "blocks": Trial(
        {"split": {"strategy": "blocks", "size": 50}}, _blocks, inputs=("file",), outputs=[{"path": "out-{n}.jsonl"}]
    ),
}
# Each mode of rotation under each kind of path. The last glob also matches the rotated files.
_PATHS = {"file": "in.jsonl", "glob": "i*.jsonl", "wide-glob": "in.jsonl*"}
ROTATION_TRIALS = {
    f"rotation-{mode}-{kind}": Trial({"merge": {}}, _only_the_file, inputs=("file",), rotation=mode, keep=30, path=path)
    for mode in MODES
    for kind, path in _PATHS.items()
} | {
    f"rotation-{mode}-sorted": Trial({"merge": _SORTED}, _in_key_order, closes=True, rotation=mode, path="in.jsonl*")
    for mode in ("delaycompress", "copytruncate-compress")
}


def job_of(trial):
    inputs = {
        "web": {"name": "web", "connector": "http", "allow_end": True, "max_journal": "1M"},
        "file": {"name": "file", "path": trial.path, "format": "jsonl", "follow": True},
    }
    given = [inputs[name] for name in trial.inputs]
    return {"checkpoint_interval": "30ms", **trial.operation, "inputs": given, "outputs": trial.outputs}


class Feeder:
    """Numbers the records, and remembers them."""

    def __init__(self, trial, folder):
        self.trial, self.folder = trial, folder
        self.sent = {"web": [], "file": []}
        self.rotator = Rotator(folder / "in.jsonl", trial.rotation, trial.keep)

    def make(self, name, length):
        side, first = ("web", "file").index(name), len(self.sent[name])
        records = [{"n": self.trial.number(side, i), "i": i, "from": name} for i in range(first, first + length)]
        self.sent[name] += records
        return records

    def write(self, length, *, rotating=False):
        if rotating:
            rotate(self.rotator)
        append(self.folder / "in.jsonl", lines(self.make("file", length)))

    def closing(self, name):
        return [{"n": FAR + i, "i": i, "from": name} for i in range(8)]

    def verdict(self):
        """None if the outputs are right, else why not."""
        paths = sorted(self.folder.glob("out*.jsonl"))
        are_apart = len(self.trial.outputs) > 1 or self.trial.outputs[0]["path"] == "out{n}.jsonl"
        groups = [[path] for path in paths] if are_apart else [paths]
        outs = [[record for record in records_of(*group) if record["n"] < FAR] for group in groups]
        try:
            self.trial.check(self.sent["web"], self.sent["file"], *outs)
        except AssertionError as error:
            return error
        return None


def run_trial(trial, folder, kills, random):
    feeder, unacknowledged = Feeder(trial, folder), None

    def feed(daemon, rotating):
        nonlocal unacknowledged
        if "web" in trial.inputs:
            if not unacknowledged:
                length = 4 * random.randint(1, 10)
                unacknowledged = feeder.make("web", length), f"from {len(feeder.sent['web'])}"
                if "file" in trial.inputs:
                    feeder.write(length, rotating=rotating)
            if daemon.post("web", *unacknowledged) == 200:
                unacknowledged = None
        else:
            feeder.write(random.randint(1, 40), rotating=rotating)

    def rotate_unseen():
        for _ in range(random.choice([0, 0, 1, 1, 2, 3]) if trial.inputs == ("file",) else random.randint(0, 1)):
            if trial.inputs == ("file",):
                feeder.write(random.randint(0, 5))
            rotate(feeder.rotator)

    with Daemon(folder, job_of(trial)) as daemon:
        began = time.monotonic()
        daemon.start().ready()
        start_up = time.monotonic() - began
        for kill in range(kills):
            if kill % 3 == 2:  # during recovery, which is at the end of the start-up
                time.sleep(start_up * random.uniform(0.6, 1.05))
            else:
                daemon.ready()
                for step in range(random.randint(5, 25)):
                    feed(daemon, rotating=step == 3 and random.random() < 0.3)
                    time.sleep(random.random() * 0.03)
                    if step == 4 and random.random() < 0.3:
                        daemon.process.send_signal(signal.SIGSTOP)
                        rotate_unseen()
                        daemon.process.send_signal(signal.SIGCONT)
                threading.Timer(random.random() * 0.004, daemon.process.kill).start()
                feed(daemon, rotating=False)
                daemon.process.wait()
            assert daemon.process.poll() in (None, -9), daemon.log
            daemon.kill()
            if kill % 2:
                rotate_unseen()
            daemon.start()
            if kill % 4 == 2:
                time.sleep(start_up * random.uniform(0.3, 0.6))
                rotate_unseen()
        daemon.ready()
        while unacknowledged:
            feed(daemon, rotating=False)
        if trial.closes:
            assert daemon.post("web", feeder.closing("web")) == 200
            append(folder / "in.jsonl", lines(feeder.closing("file")))
        if trial.ends_web:
            assert daemon.request("POST", "/inputs/web/end")[0] == 200
        _await_all(daemon, feeder)
        daemon.stop()
    if fault := feeder.verdict():
        raise fault
    if trial.outputs is _THREE_WAYS:
        assert _in_the_table(folder) == _in_the_parts(folder) == records_of(folder / "out.jsonl")
        assert not list((folder / "job.state").glob("part-*"))
    assert not records_of(folder / "job.state" / "rejects.jsonl")
    return sum(map(len, feeder.sent.values()))


def _in_the_table(folder):
    with closing(sqlite3.connect(folder / "out.db")) as connection:
        connection.row_factory = sqlite3.Row
        return list(map(dict, connection.execute("select * from out order by rowid")))


def _in_the_parts(folder):
    return [record for path in sorted(folder.glob("out-*.parquet")) for record in pq.read_table(path).to_pylist()]


def _await_all(daemon, feeder):
    """Wait until the outputs are right, or it is plain that they will not become so."""
    changed_at, last = time.monotonic(), None

    def settled():
        nonlocal changed_at, last
        assert daemon.process.poll() is None, daemon.log
        status = daemon.status()
        if last != (last := (status["inputs"][-1]["read"], status["outputs"][0]["written"])):
            changed_at = time.monotonic()
        if "roll" in feeder.trial.outputs[0]:  # the last part is hidden until the stop
            hidden = records_of(*feeder.folder.glob("*out-*"))
            if len(hidden) >= sum(map(len, feeder.sent.values())):
                return True
        return not feeder.verdict() or time.monotonic() - changed_at > 15

    eventually(settled)


def soak(kills=200, seed=None, pattern="*"):
    seed = SystemRandom().randrange(10**6) if seed is None else seed
    print(f"seed {seed}", flush=True)
    trials = {name: trial for name, trial in (TRIALS | ROTATION_TRIALS).items() if fnmatch(name, pattern)}
    for index, (name, trial) in enumerate(trials.items()):
        share = len(range(index, kills, len(trials)))
        folder = Path(tempfile.mkdtemp(prefix=f"soak-{name}-"))
        print(f"{name}: {share} kills in {folder} ... ", end="", flush=True)
        print(f"{run_trial(trial, folder, share, Random(f'{seed} {name}')):,} records, each once")
        shutil.rmtree(folder)  # that of a trial that fails is kept


if __name__ == "__main__":
    soak(*map(int, sys.argv[1:3]), *sys.argv[3:])
