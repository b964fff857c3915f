"""The counts of a real daemon's status agree along every wire, also after a crash and at a stop."""

import json
import urllib.request

from tests.daemon.job_rig import Daemon, append, eventually, records_of

JOB = {
    "checkpoint_interval": "50ms",
    "inputs": [
        {"name": "web", "connector": "http", "where": "n is null or toString(n) <> '2'"},
        {"name": "logs", "path": "in-*.jsonl", "follow": True},
    ],
    "steps": [
        {"name": "ordered", "operation": "merge", "inputs": ["web"], "key": "n:int", "window": 2, "where": "n <> 3"},
        {"name": "once", "operation": "dedupe", "inputs": ["ordered", "logs"], "key": "n", "within": "1h"},
        {"name": "parts", "operation": "split", "parts": 2},
    ],
    "outputs": [
        {"path": "0.jsonl", "input": "parts.0"},
        {"path": "1.jsonl", "input": "parts.1"},
        {"path": "odd.jsonl", "input": "ordered", "where": "n % 2 = 1"},
    ],
    "rejects": "rejects.jsonl",
}


def assert_agreement(status):
    given = {step["name"]: step["written"] for step in status["steps"]}
    for input in status["inputs"]:
        given[input["declared_as"]] = given.get(input["declared_as"], 0) + input["passed"]
    wires = [
        *(wire for step in status["steps"] for wire in step["wires"]),
        *({"from": e["input"], **e} for e in status["outputs"]),
    ]
    totals = [(wire["from"], wire["received"] + wire["queued"]) for wire in wires]
    assert sum(total for name, total in totals if "." in name) == given["parts"]
    assert all(total == given[name] for name, total in totals if "." not in name), status
    for step in status["steps"]:
        accounted = sum(step.get(name, 0) for name in ("held", "filtered", "rejected", "duplicates", "written"))
        assert sum(wire["received"] for wire in step["wires"]) == accounted, step


def settled(daemon, tmp_path, count):
    def look():
        status = daemon.status()
        is_still = not any(wire["queued"] for step in status["steps"] for wire in step["wires"])
        return is_still and sum(each["written"] for each in status["outputs"][:2]) == count and status

    return eventually(look)


def test_what_one_part_gives_the_next_receives(tmp_path):
    append(tmp_path / "in-1.jsonl", '{"n":100}\n{"n":100}\nbad\n')
    with Daemon(tmp_path, JOB) as daemon:
        daemon.start().ready().post("web", [{"n": n} for n in (1, 2, 3, "x", 4, 5, 5, 6, 7)])
        assert_agreement(status := settled(daemon, tmp_path, 4))
        assert status["steps"][0].items() >= {"held": 2, "filtered": 1, "rejected": 1, "written": 4}.items()
        assert status["outputs"][2].items() >= {"where": ["n % 2 = 1"], "filtered": 1, "written": 3}.items()
        (tmp_path / "in-1.jsonl").unlink()
        daemon.checkpointed()
        daemon.kill()

        append(tmp_path / "in-2.jsonl", '{"n":101}\n')
        daemon.start().ready().post("web", [{"n": 8}])
        assert_agreement(settled(daemon, tmp_path, 6))
        with urllib.request.urlopen(f"http://127.0.0.1:{daemon.port}/events") as events:
            daemon.post("web", [{"n": n} for n in range(9, 5000)])
            daemon.stop()
            last = json.loads(events.read().split(b"data: ")[-1])
    assert_agreement(last)
    assert last["state"] == "stopping"
    assert [each["written"] for each in last["outputs"]] == [
        len(records_of(tmp_path / each["path"])) for each in JOB["outputs"]
    ]
