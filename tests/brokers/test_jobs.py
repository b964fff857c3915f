"""Jobs that read from a broker, run by the real daemon."""

import json
import os
import random
import sys
from itertools import count

import pytest

from tests.brokers.servers import HOST, NatsServer
from tests.daemon.job_rig import Daemon, eventually, records_of, toml


def numbered(numbers):
    return [b'{"n": %d}' % n for n in numbers]


def numbers_in(records):
    return [record["n"] for record in records]


def reading(broker, stream="events", merge=None, **keys):
    return {
        "checkpoint_interval": "30ms",
        "merge": merge or {},
        "inputs": [{"name": "in", **broker.keys(stream), **keys}],
        "outputs": [{"path": "out.jsonl"}],
    }


def kill_while_feeding(daemon, feed, kills=2):
    """Each run is killed once it has written something, and finds a backlog when it starts."""
    output, chance = daemon.folder / "out.jsonl", random.Random(0)
    for _ in range(kills):
        feed()
        daemon.start().ready()
        for _ in range(chance.randint(2, 4)):
            written = len(records_of(output))
            feed()
            daemon.until(written + 1)
        daemon.kill()
    feed()
    daemon.start().ready()


def test_each_message_is_written_once_through_kills(broker, tmp_path):
    starts = count(0, 300)

    def feed():
        broker.publish("events", numbered(range(start := next(starts), start + 300)))

    with Daemon(tmp_path, reading(broker)) as daemon:
        kill_while_feeding(daemon, feed)
        daemon.until(total := next(starts))
        daemon.stop()
    assert numbers_in(records_of(tmp_path / "out.jsonl")) == list(range(total))


@pytest.mark.parametrize("merge", [{}, {"key": "n"}], ids=["greedy", "sorted"])
def test_partitions_are_merged_once_through_kills(kafka, tmp_path, merge):
    kafka.create("parts", partitions=3)
    sent, chance = [[], [], []], random.Random(1)
    starts = count(0, 300)

    def feed():
        hands = [[], [], []]
        for n in range(start := next(starts), start + 300):
            chance.choice(hands).append(n)
        for partition, hand in enumerate(hands):
            kafka.publish("parts", numbered(hand), partition)
            sent[partition] += hand

    with Daemon(tmp_path, reading(kafka, "parts", merge | {"label": "from"})) as daemon:
        kill_while_feeding(daemon, feed)
        total = next(starts)
        for partition in range(3):  # a sorted merge holds what a partition has not yet passed
            kafka.publish("parts", numbered([total]), partition)
        daemon.until(total if merge else total + 3)
        daemon.stop()
    out = [record for record in records_of(tmp_path / "out.jsonl") if record["n"] < total]
    assert [[record["n"] for record in out if record["from"] == f"in[{index}]"] for index in range(3)] == sent
    assert not merge or numbers_in(out) == list(range(total))


def test_an_outage_is_ridden_out_and_a_stop_does_not_wait_for_its_end(broker, tmp_path):
    broker.publish("events", numbered(range(100)))
    with Daemon(tmp_path, reading(broker)) as daemon:
        daemon.start().ready().until(100)
        broker.stop()
        eventually(lambda: "is unavailable" in daemon.log)
        eventually(lambda: [each["cause"] for each in daemon.status()["hold_ups"] if each["input"]] == ["unavailable"])
        broker.start()
        broker.publish("events", numbered(range(100, 200)))
        daemon.until(200)
        eventually(lambda: not daemon.status()["hold_ups"])
        broker.stop()
        daemon.stop()
    assert "is available again" in daemon.log
    assert numbers_in(records_of(tmp_path / "out.jsonl")) == list(range(200))


def test_the_status_names_an_output_whose_broker_is_down(broker, tmp_path):
    broker.create("out")
    job = {"merge": {}, "inputs": [{"name": "web", "connector": "http"}], "outputs": [broker.keys("out", output=True)]}
    with Daemon(tmp_path, job) as daemon:
        daemon.start().ready().post("web", [{"n": 1}])
        eventually(lambda: daemon.status()["outputs"][0]["written"] == 1)
        broker.stop()
        daemon.post("web", [{"n": 2}])
        output = eventually(lambda: (own := daemon.status()["outputs"][0])["blocked"] and own)
        assert (output["written"], output["unconfirmed"]) == (1, 1)
        broker.start()
        eventually(lambda: (status := daemon.status())["outputs"][0]["written"] == 2 and not status["hold_ups"])


def test_retention_that_overtakes_the_cursor_stops_the_job_until_it_may_skip(broker, tmp_path):
    broker.publish("events", numbered(range(5)))
    with Daemon(tmp_path, reading(broker)) as daemon:
        daemon.start().ready().until(5)
        daemon.stop()
        broker.publish("events", numbered([5]))
        broker.publish("events", numbered(range(6, 9)))
        broker.trim("events", keep=3)
        assert daemon.start().wait() == 4
    assert "removed before they were read" in daemon.log
    assert "To go on without them, set lost" in daemon.log
    assert numbers_in(records_of(tmp_path / "out.jsonl")) == list(range(5))
    with Daemon(tmp_path, reading(broker, lost="skip")) as daemon:
        assert numbers_in(daemon.start().ready().until(8)) == [0, 1, 2, 3, 4, 6, 7, 8]
        daemon.stop()
    assert "Going on" in daemon.log


def test_the_end_to_start_at_is_that_of_the_first_start(broker, tmp_path):
    broker.publish("events", numbered(range(5)))
    with Daemon(tmp_path, reading(broker, start="end")) as daemon:
        daemon.start().ready().kill()
        broker.publish("events", numbered(range(5, 8)))
        assert numbers_in(daemon.start().until(3)) == [5, 6, 7]


def test_the_end_to_stop_at_is_that_of_the_first_start(broker, tmp_path):
    broker.publish("events", numbered(range(5)))
    job = reading(broker, merge={"strategy": "left-to-right"}, follow=False)
    job["inputs"].insert(0, {"name": "gate", "connector": "http", "allow_end": True})
    with Daemon(tmp_path, job) as daemon:
        daemon.start().ready().kill()
        broker.publish("events", numbered(range(5, 8)))
        daemon.start().ready().request("POST", "/inputs/gate/end")
        assert daemon.wait() == 0
    assert numbers_in(records_of(tmp_path / "out.jsonl")) == list(range(5))


def test_odd_messages_are_set_aside_once_and_the_job_goes_on(broker, tmp_path):
    oversized = b'{"n": "%b"}' % (b"x" * 5000)
    bad = [b'{"n": oops}', b'{"n": "\xff"}', b"[1]", b'{"n": "never closed', oversized]
    good = [b'{\r\n  "n": 1\n}\n', b"", b'{"n": 2}\n{"n": 3}', b" \n"]
    broker.publish("events", [*numbered([0]), *bad, *good, *numbered([4])])
    with Daemon(tmp_path, reading(broker) | {"max_record_size": "2K"}) as daemon:
        daemon.start().ready().until(5)
        (status,) = daemon.status()["inputs"]
        daemon.kill()
        broker.publish("events", numbered([5]))
        daemon.start().ready().until(6)
        daemon.stop()
    assert numbers_in(records_of(tmp_path / "out.jsonl")) == list(range(6))
    assert (status["rejected"], status["skipped"]) == (len(bad), 2)
    rejects = records_of(tmp_path / "job.state/rejects.jsonl")
    assert [reject["line"] for reject in rejects] == [2, 3, 4, 5, 6]
    assert rejects[0]["record"] == '{"n": oops}'
    assert "max_record_size" in json.dumps(rejects[-1])
    assert "oops" not in daemon.log


def test_no_part_of_a_broken_message_passes_for_a_record(redis, tmp_path):
    broken = b'{"n": 7, "items": [\n{"n": 8}\n'
    redis.publish("events", [broken, *numbered([0])])
    with Daemon(tmp_path, reading(redis, follow=False)) as daemon:
        assert daemon.start().wait() == 0
    assert numbers_in(records_of(tmp_path / "out.jsonl")) == [0]
    (reject,) = records_of(tmp_path / "job.state/rejects.jsonl")
    assert "items" in reject["record"] and "8" in reject["record"]


@pytest.mark.parametrize(
    ("module", "keys"),
    [
        ("confluent_kafka", {"connector": "kafka", "brokers": HOST, "topic": "events"}),
        ("nats", {"connector": "nats", "url": f"nats://{HOST}", "stream": "events"}),
        ("redis", {"connector": "redis", "url": f"redis://{HOST}", "stream": "events"}),
    ],
    ids=["kafka", "nats", "redis"],
)
def test_a_missing_client_is_named(cli, tmp_path, module, keys):
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.modules[{module!r}] = None")
    (tmp_path / "job.toml").write_text(toml({"merge": {}, "inputs": [keys]}))
    outcome = cli("run", "job.toml", env=os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])})
    assert outcome.code == 2
    assert f"pip install '.[{keys['connector']}]'" in outcome.stderr


def login(broker, password):
    """Make the broker ask for a password where it can, and give the keys of an input and an output that have it."""
    if broker.connector == "kafka":
        return [{"client": {"sasl.username": "merge", "sasl.password": password}}] * 2
    is_nats = isinstance(broker, NatsServer)
    broker.stop()
    broker.command += ["--user", "default", "--pass", password] if is_nats else ["--requirepass", password]
    broker.start()
    url = f"{broker.connector}://default:{password}@{HOST}:{broker.port}"
    return {"url": url}, {"client": {"user" if is_nats else "username": "default", "password": password}}


def test_no_secret_is_shown_or_kept(broker, tmp_path):
    broker.create("copies")
    broker.publish("events", numbered(range(5)))
    of_input, of_output = login(broker, "hunter2")
    job = reading(broker, **of_input) | {"outputs": [broker.keys("copies", output=True) | of_output]}
    with Daemon(tmp_path, job) as daemon:
        daemon.start().ready()
        eventually(lambda: daemon.status()["outputs"][0]["written"] == 5)
        daemon.checkpointed()
        broker.stop()
        eventually(lambda: "is unavailable" in daemon.log)
        shown = [daemon.request("GET", path)[1] for path in ("/", "/status", "/metrics")]
        daemon.stop()
    kept = [path.read_bytes() for path in (tmp_path / "job.state").rglob("*") if path.is_file()]
    assert kept
    assert not any(b"hunter2" in text for text in [*shown, *kept, daemon.log.encode()])


def test_redis_entries_of_several_fields_are_merged_by_a_number(redis, tmp_path):
    redis.run(*(["XADD", "events", "*", "id", n, "paid", "5.10"] for n in (2, 10)))
    with Daemon(tmp_path, reading(redis, merge={"key": "id"}, follow=False)) as daemon:
        assert daemon.start().wait() == 0
    assert (tmp_path / "out.jsonl").read_text() == '{"id":2,"paid":5.10}\n{"id":10,"paid":5.10}\n'


@pytest.mark.parametrize("keys", [{"format": "csv"}, {"format": "tsv"}, {"format": "csv", "names": ["n"]}], ids=str)
def test_a_redis_entry_without_the_field_is_rejected_if_messages_are_not_json(redis, tmp_path, keys):
    redis.run(["XADD", "events", "*", "id", 1, "paid", 5])
    redis.publish("events", [b"7" if "names" in keys else b"n\n7"])
    with Daemon(tmp_path, reading(redis, follow=False, **keys)) as daemon:
        assert daemon.start().wait() == 0
    assert [int(record["n"]) for record in records_of(tmp_path / "out.jsonl")] == [7]
    (reject,) = records_of(tmp_path / "job.state/rejects.jsonl")
    assert "has no field data: id=1&paid=5" in reject["record"]


def test_a_killed_job_starts_again_on_a_stream_that_allows_one_consumer(nats, tmp_path):
    nats.create("single", max_consumers=1)
    nats.publish("single", numbered(range(3)))
    with Daemon(tmp_path, reading(nats, "single")) as daemon:
        daemon.start().ready().until(3)
        daemon.checkpointed()
        daemon.kill()
        nats.publish("single", numbered([3]))
        assert numbers_in(daemon.start().ready().until(4)) == [0, 1, 2, 3]
        daemon.stop()
