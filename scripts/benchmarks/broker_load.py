"""Fill a broker, have it read, and print seconds and megabytes: python -m benchmarks.broker_load WHO BROKER FOLDER.

The clock starts when the reader says that it has connected. Ours stops when the last record is in the output.
"""

import json
import sys
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from benchmarks.job import US
from benchmarks.watched import LOG, lines_in, merging, tally, watching
from tests.brokers.mock_kafka import MockKafka
from tests.brokers.servers import Broker, NatsServer, RedisServer

_BROKERS: dict[str, Callable[[Path], Broker]] = {"Kafka": MockKafka, "NATS": NatsServer, "Redis": RedisServer}
_STREAM = "records"
_AT_ONCE = 25_000  # messages; also those of a partition, which the mock cluster cuts back at 5 MiB


def fill(broker: Broker, payloads: list[bytes]) -> None:
    chunks = [payloads[start : start + _AT_ONCE] for start in range(0, len(payloads), _AT_ONCE)]
    if isinstance(broker, MockKafka):
        broker.create(_STREAM, len(chunks))
        for partition, chunk in enumerate(chunks):
            broker.publish(_STREAM, chunk, partition)
    else:
        broker.create(_STREAM)
        for chunk in chunks:
            broker.publish(_STREAM, chunk)


def main(who: str, name: str, folder: str) -> None:
    broker = _BROKERS[name](Path.cwd())
    payloads = lines_in(folder)
    size = sum(map(len, payloads)) + len(payloads)
    with closing(broker):
        broker.start()
        fill(broker, payloads)
        keys = broker.keys(_STREAM)
        bare = ["benchmarks.bare_brokers", json.dumps(keys), len(payloads)]
        with merging(keys) if who == US else watching(bare, "connected") as reader:
            started = time.perf_counter()
            if who == US:
                reader.until_written(size)
            else:
                reader.until(lambda: "finished" in LOG.read_text())
            reader.report(time.perf_counter() - started)
    if who == US:
        tally()


main(*sys.argv[1:])
