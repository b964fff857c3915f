"""Read a broker's messages with its client and parse them: python -m benchmarks.bare_brokers KEYS COUNT.

It logs when it has connected and when it has read them all, and then waits to be looked at.
"""

import asyncio
import sys
from collections.abc import AsyncIterator, Sequence
from typing import Any

import orjson

from benchmarks.watched import write_tally

Batches = AsyncIterator[Sequence[Any]]  # the first is empty, and comes once the client has connected


async def kafka(brokers: str, topic: str) -> Batches:
    from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

    # By default the client rests for a second whenever its queue has been full, which would flatter us.
    settings = {"group.id": "bare", "enable.auto.commit": False, "fetch.queue.backoff.ms": 10}
    consumer = Consumer({"bootstrap.servers": brokers, **settings})
    partitions = consumer.list_topics(topic).topics[topic].partitions
    consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in partitions])
    yield []
    while True:
        yield [message.value() for message in consumer.consume(512, 0.005)]


async def nats(url: str, stream: str) -> Batches:
    """With a callback, since the client's `fetch` sets a timer for each message and is much slower."""
    from nats import connect

    payloads: list[bytes] = []

    async def take(message: Any) -> None:
        payloads.append(message.data)

    jetstream = (await connect(url)).jetstream()
    await jetstream.subscribe(f"{stream}.>", cb=take, ordered_consumer=True)
    yield []
    while True:
        await asyncio.sleep(0.002)
        yield payloads
        payloads.clear()


async def redis(url: str, stream: str) -> Batches:
    from redis import Redis

    client: Any = Redis.from_url(url, protocol=2)
    client.ping()
    yield []
    cursor = b"0"
    while True:
        ((_, entries),) = client.xread({stream: cursor}, count=2000)
        cursor = entries[-1][0]
        yield [fields[b"data"] for _, fields in entries]


async def main(given: str, wanted: str) -> None:
    keys = orjson.loads(given)
    readers: dict[str, Any] = {"kafka": kafka, "nats": nats, "redis": redis}
    batches = readers[keys.pop("connector")](**keys)
    await anext(batches)
    print("connected", file=sys.stderr, flush=True)
    count = total = 0
    while count < int(wanted):
        payloads = await anext(batches)
        count += len(payloads)
        total += sum(orjson.loads(payload)["id"] for payload in payloads)
    write_tally(count, total)
    print("finished", file=sys.stderr, flush=True)
    sys.stdin.read()


asyncio.run(main(*sys.argv[1:]))
