"""librdkafka's mock cluster, driven through its C interface, which can also stop it and trim its topics.

It speaks Kafka's protocol over TCP from a thread of this process, and keeps about 5 MiB a partition.
"""

import ctypes
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pytest

from tests.brokers.servers import require

_BROKER = 1
_PRODUCE = 0  # the request's number in Kafka's protocol


def _library() -> ctypes.CDLL:
    """Symbols are looked up through the extension module, so this is the librdkafka that it uses."""
    from confluent_kafka import cimpl

    library = ctypes.CDLL(cimpl.__file__)
    library.rd_kafka_conf_new.restype = library.rd_kafka_new.restype = ctypes.c_void_p
    library.rd_kafka_mock_cluster_new.restype = ctypes.c_void_p
    library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
    return library


class MockKafka:
    connector = "kafka"

    def __init__(self, folder: Path) -> None:
        require(module="confluent_kafka")
        self._library = library = _library()
        config = ctypes.c_void_p(library.rd_kafka_conf_new())
        library.rd_kafka_conf_set(config, b"log_level", b"0", None, ctypes.c_size_t(0))
        self._owner = ctypes.c_void_p(library.rd_kafka_new(0, config, None, ctypes.c_size_t(0)))
        self._cluster = ctypes.c_void_p(library.rd_kafka_mock_cluster_new(self._owner, 1))
        self.name_controller(_BROKER)
        self.address: str = library.rd_kafka_mock_cluster_bootstraps(self._cluster).decode()
        self._config: dict[str, Any] = {"bootstrap.servers": self.address, "log_level": 0}
        self._partitions: dict[str, int] = {}

    def _call(self, name: str, *arguments: Any) -> None:
        if not (function := getattr(self._library, f"rd_kafka_mock_{name}", None)):
            pytest.fail(f"this librdkafka's mock cluster has no {name}: upgrade confluent-kafka")
        assert function(self._cluster, *arguments) == 0

    def name_controller(self, broker: int) -> None:
        """A real cluster names one. The mock does not, unless it is told to."""
        self._library.rd_kafka_mock_set_controller_id(self._cluster, broker)

    def keys(self, stream: str, *, output: bool = False) -> dict[str, Any]:
        return {"connector": "kafka", "brokers": self.address, "topic": stream}

    def create(self, stream: str, partitions: int = 1) -> None:
        self._call("topic_create", stream.encode(), partitions, 1)
        self._partitions[stream] = partitions

    def delete(self, stream: str) -> None:
        self._call("topic_delete", stream.encode())

    def publish(self, stream: str, payloads: Sequence[bytes | None], partition: int = 0) -> None:
        from confluent_kafka import Producer

        problems = []
        producer = Producer({**self._config, "batch.num.messages": 500})
        producer.list_topics(stream, 30)
        for payload in payloads:
            producer.produce(stream, payload, None, partition, on_delivery=lambda e, _: problems.append(e))
        producer.close()
        assert problems == [None] * len(payloads)

    def commit(self, stream: str, *transactions: Sequence[bytes]) -> None:
        """Publish in transactions, each of which is followed by a marker that takes up an offset."""
        from confluent_kafka import Producer

        producer = Producer({**self._config, "transactional.id": "test"})
        producer.list_topics(stream, 30)
        producer.init_transactions(30)
        for payloads in transactions:
            producer.begin_transaction()
            for payload in payloads:
                producer.produce(stream, payload)
            producer.commit_transaction(30)
        producer.close()

    def _consumer(self) -> Any:
        from confluent_kafka import Consumer

        return Consumer({**self._config, "group.id": "test", "enable.auto.commit": False, "fetch.wait.max.ms": 10})

    def entries(self, stream: str, partition: int) -> list[tuple[bytes | None, bytes]]:
        """A partition's keys and values."""
        from confluent_kafka import TopicPartition

        consumer = self._consumer()
        try:
            first, end = consumer.get_watermark_offsets(TopicPartition(stream, partition), 30)
            consumer.assign([TopicPartition(stream, partition, first)])
            found = consumer.consume(end - first, 30) if end > first else []
            return [(message.key(), message.value()) for message in found]
        finally:
            consumer.close()

    def messages(self, stream: str) -> list[bytes]:
        return [value for index in range(self._partitions[stream]) for _, value in self.entries(stream, index)]

    def trim(self, stream: str, keep: int) -> None:
        from confluent_kafka import TopicPartition

        consumer = self._consumer()
        for index in range(self._partitions[stream]):
            _, end = consumer.get_watermark_offsets(TopicPartition(stream, index), 30)
            self._call("partition_delete_records", stream.encode(), index, ctypes.c_int64(end - keep))
        consumer.close()

    def refuse_next_batch_as_too_large(self) -> None:
        """What a topic's own limit does, which the mock lacks."""
        from confluent_kafka import KafkaError

        codes = (ctypes.c_int * 1)(KafkaError.MSG_SIZE_TOO_LARGE)
        self._library.rd_kafka_mock_push_request_errors_array(self._cluster, _PRODUCE, ctypes.c_size_t(1), codes)

    def stop(self) -> None:
        self._call("broker_set_down", _BROKER)

    def start(self) -> None:
        self._call("broker_set_rtt", _BROKER, 0)
        self._call("broker_set_up", _BROKER)

    def freeze(self) -> None:
        self._call("broker_set_rtt", _BROKER, 600_000)

    def close(self) -> None:
        self._library.rd_kafka_mock_cluster_destroy(self._cluster)
        self._library.rd_kafka_destroy(self._owner)
