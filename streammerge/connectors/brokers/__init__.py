"""Kafka, NATS JetStream and Redis Streams. Each client library is imported when it is first needed."""

from collections.abc import Iterator
from contextlib import contextmanager

from streammerge.connectors.messages import MessageSource, MessageTarget
from streammerge.errors import UsageError
from streammerge.options.brokers import (
    BrokerInput,
    BrokerOutput,
    KafkaInput,
    KafkaOutput,
    NatsInput,
    NatsOutput,
)

_EXTRAS = {"confluent_kafka": "kafka", "nats": "nats", "redis": "redis"}


@contextmanager
def _needing_an_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if not (extra := _EXTRAS.get((error.name or "").partition(".")[0])):
            raise
        raise UsageError(
            f"the {extra} connector needs a client library that is not installed.",
            f"In streammerge's source folder, run: pip install '.[{extra}]'",
        ) from None


def source_for(options: BrokerInput) -> MessageSource:
    with _needing_an_extra():
        if isinstance(options, KafkaInput):
            from streammerge.connectors.brokers.kafka_in import KafkaSource

            return KafkaSource(options)
        if isinstance(options, NatsInput):
            from streammerge.connectors.brokers.nats_in import NatsSource

            return NatsSource(options)
        from streammerge.connectors.brokers.redis_in import RedisSource

        return RedisSource(options)


def target_for(options: BrokerOutput) -> MessageTarget:
    with _needing_an_extra():
        if isinstance(options, KafkaOutput):
            from streammerge.connectors.brokers.kafka_out import KafkaTarget

            return KafkaTarget(options)
        if isinstance(options, NatsOutput):
            from streammerge.connectors.brokers.nats_out import NatsTarget

            return NatsTarget(options)
        from streammerge.connectors.brokers.redis_out import RedisTarget

        return RedisTarget(options)
