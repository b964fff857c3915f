"""What a real daemon says of its rejects, its counts and its hold-ups, in its status and its metrics."""

import json
import os
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from prometheus_client.parser import text_string_to_metric_families

from tests.daemon.job_rig import Daemon, append, eventually, free_port, lines

WEB = {"name": "web", "connector": "http"}
OTHER = {"name": "other", "connector": "http"}
OUT = [{"path": "out.jsonl"}]


def numbers(*values):
    return [{"n": value} for value in values]


def metrics(daemon):
    families = text_string_to_metric_families(daemon.request("GET", "/metrics")[1].decode())
    samples = (sample for family in families for sample in family.samples)
    return {(each.name.removeprefix("streammerge_"), *each.labels.values()): each.value for each in samples}


def held_up(daemon, *expected):
    """The hold-ups, once their causes and names are exactly these. The metrics must have the same."""

    def look():
        found = daemon.status()["hold_ups"]
        return [(each["cause"], each["input"] or each["output"] or each["step"]) for each in found] == list(
            expected
        ) and [found]

    (found,) = eventually(look, f"the hold-ups {expected}")
    measured = {key[1:] for key in metrics(daemon) if key[0] == "hold_up_seconds"}
    assert measured == {
        (each["cause"], each["input"] or "", each["output"] or "", each["step"] or "") for each in found
    }
    return found


def test_a_reject_has_its_place_and_kind_but_no_content_and_outlasts_a_kill(tmp_path):
    port, far = free_port(), "9999-01-01T00:00:00"
    tcp = {"name": "tcp", "connector": "tcp", "listen": port}
    merge = {"key": "t", "duplicates": "error", "label": "from", "max_record_size": "1K"}
    job = {"checkpoint_interval": "20ms", "merge": merge, "inputs": [tcp], "outputs": OUT}
    one, two = ({"t": f"2024-01-0{day}T00:00:00"} for day in (1, 2))

    def rejects():
        shown = daemon.status()["rejects"]
        return shown | {"latest": sorted((each["line"], each["kind"], each["file"]) for each in shown["latest"])}

    with Daemon(tmp_path, job) as daemon:
        daemon.start().ready()
        with socket.create_connection(("127.0.0.1", port)) as sender:
            sender.sendall(lines([two]).encode())
            daemon.until(1)
            sender.sendall(b"secret\n" + lines([{"t": "secret" * 200}]).encode())
            eventually(lambda: rejects()["count"] == 2)
            sender.sendall(lines([one, two, {"t": "secret"}, {"t": far}, two | {"from": "secret"}]).encode())
        eventually(lambda: rejects()["count"] == 7)
        before, file = rejects(), str(tmp_path / "job.state" / "rejects.jsonl")
        kinds = ["malformed", "too_long", "out_of_order", "repeated", "bad_key", "too_far_ahead", "new_field"]
        assert before["kinds"] == {"tcp": dict.fromkeys(kinds, 1)}
        assert before["latest"] == [(line, kind, file) for line, kind in enumerate(kinds[2:], 4)]
        daemon.checkpointed()
        daemon.kill()
        daemon.start().ready()
        assert rejects() == before
        assert metrics(daemon)["input_faults_total", "tcp", "repeated"] == 1
        said = json.dumps(daemon.status()) + daemon.request("GET", "/metrics")[1].decode() + daemon.log
        assert "secret" not in said.replace(str(tmp_path), "") and far not in said


def test_an_input_that_is_waited_for_is_given_its_deepest_cause(tmp_path):
    inputs = [WEB | {"max_journal": "1K"}, OTHER]
    job = {"max_rejects_size": "1K", "merge": {"key": "n:int"}, "inputs": inputs, "outputs": OUT}
    with Daemon(tmp_path, job) as daemon:
        daemon.start().ready().post("other", numbers(9))
        daemon.post("web", numbers(1, "x", "x", "x", 2))
        assert "idle_timeout" in held_up(daemon, ("waiting", "web"))[0]["remedy"]
        daemon.post("web", numbers("x", "x", "x"))
        assert "type" in held_up(daemon, ("rejecting", "web"))[0]["remedy"]
        daemon.stop()
        held_up(daemon.start().ready(), ("rejecting", "web"))
        daemon.post("web", numbers(3))
        held_up(daemon, ("waiting", "web"))

        daemon.post("web", numbers(*"x" * 20))
        eventually(lambda: daemon.status()["rejects"]["count"] == 26)
        eventually(lambda: daemon.post("web", numbers(4)) == 503 and daemon.status()["inputs"][0]["unread"] > 5)
        quota, journal = held_up(daemon, ("rejects_full", "web"), ("journal_full", "web"))
        assert quota["problem"] in journal["problem"] and quota["remedy"] == journal["remedy"]
        assert f"{quota['problem']} {quota['remedy']}" in daemon.log
        (tmp_path / "job.state" / "rejects.jsonl").unlink()
        daemon.post("other", numbers(10))
        held_up(daemon, ("waiting", "web"))
        assert daemon.status()["inputs"][0]["unread"] == 0


def test_an_input_is_idle_until_it_speaks(tmp_path):
    job = {"merge": {"key": "n:int", "idle_timeout": "1s"}, "inputs": [WEB, OTHER], "outputs": OUT}
    with Daemon(tmp_path, job) as daemon:
        daemon.start().ready()

        def idle_after_a_record_from(name):
            daemon.post(name, numbers(1))
            idle = [input for input in daemon.status()["inputs"] if input["idle"]]
            assert all(input["waiting_seconds"] is None for input in idle)
            return [input["name"] for input in idle]

        eventually(lambda: idle_after_a_record_from("web") == ["other"])
        eventually(lambda: idle_after_a_record_from("other") == ["web"])
        held_up(daemon, ("idle", "other"), ("idle", "web"))
        assert metrics(daemon)["input_idle", "web"] == 1


def test_every_accepted_record_is_counted_once_and_written_only_when_it_is_acknowledged(tmp_path):
    port, answer = free_port(), threading.Event()
    inputs = [WEB | {"format": "csv", "max_journal": "2M"}]
    job = {"memory": "1M", "merge": {}, "inputs": inputs, "outputs": [{"name": "api", "connector": "http"}]}
    job["outputs"][0]["url"] = f"http://127.0.0.1:{port}/"
    body, accepted = "n,text\n" + f'1,"two\nlines{"x" * 1000}"\n' * 200, 0

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            answer.wait()
            self.send_response_only(204)
            self.end_headers()

    def counts():
        (input,), (output,) = map(daemon.status().get, ("inputs", "outputs"))
        return [input["unread"], input["queued"] + output["queued"], output["unconfirmed"], output["written"]]

    with Daemon(tmp_path, job) as daemon:
        daemon.start().ready()
        for _ in range(2):  # the second run finds them in its journal
            while daemon.post("web", body) == 200:
                accepted += 200
            outage, journal = held_up(daemon, ("unavailable", "api"), ("journal_full", "web"))
            assert (
                daemon.status()["outputs"][0]["blocked"] == outage["problem"]
                and outage["problem"] in journal["problem"]
            )
            eventually(lambda accepted=accepted: sum(counts()) == accepted)
            assert all(counts()[:3]) and counts()[3] == 0
            assert metrics(daemon)["input_unread_records", "web"] == counts()[0]
            daemon.kill()
            daemon.start().ready()
        daemon.kill()

        with HTTPServer(("127.0.0.1", port), Receiver) as receiver:
            (serving := threading.Thread(target=receiver.serve_forever, args=[0.01])).start()
            try:
                held_up(daemon.start().ready(), ("blocked", "api"))
                assert counts()[3] == 0
                answer.set()
                eventually(lambda: counts() == [0, 0, 0, accepted])
                held_up(daemon)
            finally:
                answer.set()
                receiver.shutdown()
                serving.join()


def test_a_file_whose_name_is_not_utf_8_is_shown_as_text(tmp_path):
    path = tmp_path / os.fsdecode(b"in-\xff.jsonl")
    append(path, '{"n":1}\n{"n":\n')
    inputs = [{"name": "files", "path": "in-*.jsonl", "follow": True}]
    with Daemon(tmp_path, {"rejects": "bad.jsonl", "merge": {}, "inputs": inputs, "outputs": OUT}) as daemon:
        daemon.start().ready()
        (reject,) = eventually(lambda: daemon.status()["rejects"]["latest"])
        assert (reject["input"], reject["line"]) == ("in-\\udcff.jsonl", 2)
        assert metrics(daemon)["input_rejected_records_total", reject["input"]] == 1


def test_a_step_that_gives_nothing_is_not_called_an_input(tmp_path):
    steps = [
        {"name": "large", "operation": "merge", "inputs": ["web"], "where": "n > 9"},
        {"operation": "merge", "inputs": ["large", "other"], "key": "n"},
    ]
    with Daemon(tmp_path, {"inputs": [WEB, OTHER], "steps": steps, "outputs": OUT}) as daemon:
        daemon.start().ready().post("web", numbers(1))
        daemon.post("other", numbers(2))
        (found,) = held_up(daemon, ("waiting", "large"))
        assert (found["input"], daemon.status()["outputs"][0]["blocked"]) == (None, None)
        assert "the step large" in found["problem"] and "It reads web" in found["remedy"]
