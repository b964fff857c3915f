"""The keys of Kafka inputs and outputs."""

import re

from streammerge.connectors.network.remote import Broker, BrokerInput, BrokerOutput, require_keys
from streammerge.errors import UsageError, shown
from streammerge.options import values
from streammerge.options.declare import option
from streammerge.structs import dataclass

# Order, the cursor and acknowledgements rest on these. Each has its aliases listed too.
_KAFKA_RESERVED = re.compile(
    r"(default\.topic\.config\.|topic\.)?("
    r"bootstrap\.servers|metadata\.broker\.list|auto\.offset\.reset|enable\.auto\..*|auto\.commit\..*"
    r"|enable\.partition\.eof|isolation\.level|enable\.idempotence|acks|request\.required\.acks|retries"
    r"|message\.send\.max\.retries|(message|delivery)\.timeout\.ms|transactional\.id|queuing\.strategy"
    r"|delivery\.report\.only\.error|test\.mock\..*|.*_cb|on_delivery|logger)"
)
_HOSTS = values.Value(
    "HOST:PORT", "HOST:PORT, or a list of them", values.NAMES.read, values.NAMES.schema, repeated=True
)


@dataclass(frozen=True, kw_only=True, repr=False)
class Kafka(Broker):
    brokers: tuple[str, ...] = option((), _HOSTS, "The brokers to ask first.")
    topic: str = option("", values.TEXT, "The topic.")

    @property
    def default_name(self) -> str | None:
        return self.topic

    @property
    def address(self) -> str:
        return f"kafka://{','.join(self.brokers)}/{self.topic}"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_keys(self, "a kafka connector", "brokers", "topic")
        if any("@" in broker for broker in self.brokers):
            raise UsageError("brokers cannot hold a login.", "Give sasl.username and sasl.password in client.")
        if not re.fullmatch(r"[\w.-]{1,249}", self.topic, re.ASCII):
            raise UsageError(f"{shown(self.topic)} is not a topic name.", "Use letters, digits, '.', '_', '-'.")
        for name in filter(_KAFKA_RESERVED.fullmatch, self.client):
            raise UsageError(f"client cannot set {name}: order and delivery depend on it.", "Remove it.")


@dataclass(frozen=True, kw_only=True, repr=False)
class KafkaInput(Kafka, BrokerInput):
    threaded = True

    topic: str = option("", values.TEXT, "The topic.", fixed=True)


@dataclass(frozen=True, kw_only=True, repr=False)
class KafkaOutput(Kafka, BrokerOutput):
    key: str | None = option(None, values.FIELD, "The field whose value is each message's key.")
