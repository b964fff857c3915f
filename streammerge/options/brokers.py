"""The options of broker inputs and outputs, and of the HTTP output. No message here quotes a secret."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import parse_qs, urlsplit

from streammerge.errors import UsageError, shown, suggest
from streammerge.options import values
from streammerge.options.declare import option

Setting = str | int | float | bool

# Order, the cursor and acknowledgements rest on these. Each has its aliases listed too.
_KAFKA_RESERVED = re.compile(
    r"(default\.topic\.config\.|topic\.)?("
    r"bootstrap\.servers|metadata\.broker\.list|auto\.offset\.reset|enable\.auto\..*|auto\.commit\..*"
    r"|enable\.partition\.eof|isolation\.level|enable\.idempotence|acks|request\.required\.acks|retries"
    r"|message\.send\.max\.retries|(message|delivery)\.timeout\.ms|transactional\.id|queuing\.strategy"
    r"|delivery\.report\.only\.error|test\.mock\..*|.*_cb|on_delivery|logger)"
)
_NATS_SETTINGS = (
    *("user", "password", "token", "user_credentials", "nkeys_seed"),
    *("tls_hostname", "tls_handshake_first", "name", "inbox_prefix"),
)
_REDIS_SETTINGS = ("username", "password", "client_name")
_HTTP_RESERVED = ("content-length", "transfer-encoding", "idempotency-key")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"([!-~]([ -~]*[!-~])?)?")


def _secret(value: Any) -> str:
    if not isinstance(value, str) or not value:
        raise UsageError("this must be text, and not empty.", "Put it in quotes.")
    return value


def _flattened(table: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads `sasl.username = ...` as nested tables; the client wants the dotted name."""
    if not isinstance(table, Mapping):
        raise UsageError("this must be a table.", 'Write it as { name = "value" }.')
    for name, value in table.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}.")
        elif isinstance(value, str | int | float):
            yield f"{prefix}{name}", value
        else:
            raise UsageError(f"{shown(name)} is not a single value.", "Give text, a number, true or false.")


_SECRET = values.Value("TEXT", "some text", _secret, values.TEXT.schema)
_SETTINGS = values.Value("NAME=VALUE", "a table", lambda table: dict(_flattened(table)), {"type": "object"})
_HOSTS = values.Value(
    "HOST:PORT", "HOST:PORT, or a list of them", values.NAMES.read, values.NAMES.schema, repeated=True
)


def _require(options: object, what: str, *names: str) -> None:
    for name in names:
        if not getattr(options, name):
            raise UsageError(f"{what} needs {name}.", f'Add {name} = "...".')


def _refuse_unknown(client: Mapping[str, Setting], known: tuple[str, ...]) -> None:
    for name in client:
        if name not in known:
            raise UsageError(f"client has no setting {shown(name)}.", suggest(name, known, "settings"))


def _origin(url: str, *schemes: str) -> str:
    """Check a URL, and give its scheme, host and port: any other part may hold a secret."""
    try:
        parts = urlsplit(url)
        if parts.scheme == "unix" and "unix" in schemes and parts.path:
            return f"unix://{parts.path}"
        if parts.scheme in schemes and parts.hostname and parts.port != 0 and url.isprintable():
            return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    except ValueError:
        pass
    raise UsageError(
        f"url is not a {' or '.join(schemes)} address.",
        f"Write it as {schemes[0]}://HOST:PORT, and percent-encode any punctuation in a password.",
    )


@dataclass(frozen=True, repr=False)
class Remote:
    tls_ca: str | None = option(None, values.PATH, "The certificates to trust (PEM). Default: the system's.")
    tls_cert: str | None = option(None, values.PATH, "The client certificate (PEM).")
    tls_key: str | None = option(None, values.PATH, "Its private key, unless that is in the same file.")

    @property
    def address(self) -> str:
        """Where this is, safe to show."""
        raise NotImplementedError

    @property
    def has_tls_files(self) -> bool:
        return bool(self.tls_ca or self.tls_cert)

    def __post_init__(self) -> None:
        if self.tls_key:
            _require(self, "tls_key", "tls_cert")

    def _refuse_unused_tls(self, scheme: str) -> None:
        if self.has_tls_files and not self.address.startswith(f"{scheme}:"):
            raise UsageError("TLS files are given, but url is not encrypted.", f"Start it with {scheme}://.")

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.address}>"


@dataclass(frozen=True, repr=False)
class Broker(Remote):
    client: Mapping[str, Setting] = option(
        {}, _SETTINGS, "Login and other settings, by the client library's own names."
    )
    connect_timeout: float = option(
        15.0, values.DURATION, "Fail if the broker cannot be reached this long after the start. Default: 15s."
    )


@dataclass(frozen=True, repr=False)
class Reading:
    start: Literal["beginning", "end"] = option(
        "beginning", values.choice("beginning", "end"), "Where to start when there is no saved cursor."
    )
    follow: bool = option(True, values.SWITCH, "Wait for new messages. If false, stop at the current end.")


@dataclass(frozen=True, repr=False)
class Kafka(Broker):
    brokers: tuple[str, ...] = option((), _HOSTS, "The brokers to ask first.")
    topic: str = option("", values.TEXT, "The topic.")

    @property
    def address(self) -> str:
        return f"kafka://{','.join(self.brokers)}/{self.topic}"

    def __post_init__(self) -> None:
        super().__post_init__()
        _require(self, "a kafka connector", "brokers", "topic")
        if any("@" in broker for broker in self.brokers):
            raise UsageError("brokers cannot hold a login.", "Give sasl.username and sasl.password in client.")
        if not re.fullmatch(r"[\w.-]{1,249}", self.topic, re.ASCII):
            raise UsageError(f"{shown(self.topic)} is not a topic name.", "Use letters, digits, '.', '_', '-'.")
        for name in filter(_KAFKA_RESERVED.fullmatch, self.client):
            raise UsageError(f"client cannot set {name}: order and delivery depend on it.", "Remove it.")


@dataclass(frozen=True, repr=False)
class KafkaInput(Kafka, Reading):
    @property
    def identity(self) -> dict[str, Any]:
        return {"connector": "kafka", "topic": self.topic}


@dataclass(frozen=True, repr=False)
class KafkaOutput(Kafka):
    key: str | None = option(None, values.FIELD, "The field whose value is each message's key.")


@dataclass(frozen=True, repr=False)
class Nats(Broker):
    url: str = option("", _SECRET, "nats://HOST:PORT or tls://HOST:PORT; several are separated by commas.")
    subject: str = option("", values.TEXT, "The subject. An input's may have wildcards; default: all.")

    @property
    def servers(self) -> list[str]:
        return [url.strip() for url in self.url.split(",")]

    @property
    def address(self) -> str:
        return f"{','.join(_origin(url, 'nats', 'tls') for url in self.servers)}/{self._place}"

    @property
    def _place(self) -> str:
        return self.subject

    def __post_init__(self) -> None:
        super().__post_init__()
        _require(self, "a nats connector", "url")
        for url in self.servers:
            _origin(url, "nats", "tls")
        _refuse_unknown(self.client, _NATS_SETTINGS)
        if self.subject and not re.fullmatch(r"(([^\s.*>]+|\*)\.)*([^\s.*>]+|\*|>)", self.subject):
            raise UsageError(f"{shown(self.subject)} is not a subject.", "Give words joined by dots.")


@dataclass(frozen=True, repr=False)
class NatsInput(Nats, Reading):
    stream: str = option("", values.TEXT, "The JetStream stream.")

    @property
    def _place(self) -> str:
        return self.stream

    @property
    def identity(self) -> dict[str, Any]:
        return {"connector": "nats", "stream": self.stream, "subject": self.subject}

    def __post_init__(self) -> None:
        super().__post_init__()
        _require(self, "a nats input", "stream")
        if re.search(r"[\s.*>/\\]", self.stream):
            raise UsageError(f"{shown(self.stream)} is not a stream name.", "Give a subject as subject.")


@dataclass(frozen=True, repr=False)
class NatsOutput(Nats):
    def __post_init__(self) -> None:
        super().__post_init__()
        _require(self, "a nats output", "subject")
        if re.search(r"[*>]", self.subject):
            raise UsageError(f"cannot publish to the wildcard {shown(self.subject)}.", "Give one subject.")


@dataclass(frozen=True, repr=False)
class Redis(Broker):
    url: str = option("", _SECRET, "redis://HOST:PORT/DB, rediss:// for TLS, or unix:///PATH?db=DB.")
    stream: str = option("", values.TEXT, "The stream's key.")
    field: str = option("data", values.FIELD, "The entry's field that holds the record. Default: data.")

    @property
    def address(self) -> str:
        return f"{_origin(self.url, 'redis', 'rediss', 'unix')}/{self.database}/{self.stream}"

    @property
    def database(self) -> int:
        parts = urlsplit(self.url)
        query = parse_qs(parts.query)
        number = query.pop("db", [""])[0] or ("" if parts.scheme == "unix" else parts.path.strip("/")) or "0"
        if query or not number.isdecimal():
            raise UsageError("url may only end in a database number.", "Give other settings in client.")
        return int(number)

    def __post_init__(self) -> None:
        super().__post_init__()
        _require(self, "a redis connector", "url", "stream")
        _ = self.address
        self._refuse_unused_tls("rediss")
        _refuse_unknown(self.client, _REDIS_SETTINGS)


@dataclass(frozen=True, repr=False)
class RedisInput(Redis, Reading):
    @property
    def identity(self) -> dict[str, Any]:
        return {"connector": "redis", "database": self.database, "stream": self.stream, "field": self.field}


@dataclass(frozen=True, repr=False)
class RedisOutput(Redis):
    pass


@dataclass(frozen=True, repr=False)
class HttpOutput(Remote):
    url: str = option("", _SECRET, "Where to POST each batch.")
    token: str | None = option(None, _SECRET, "A bearer token.")
    headers: Mapping[str, Setting] = option({}, _SETTINGS, "More request headers.")
    timeout: float = option(30.0, values.DURATION, "Try again after this long in silence. Default: 30s.")

    @property
    def address(self) -> str:
        return _origin(self.url, "http", "https")

    def __post_init__(self) -> None:
        super().__post_init__()
        _require(self, "an http output", "url")
        _ = self.address
        self._refuse_unused_tls("https")
        for name, value in [*self.headers.items(), ("token", self.token or "")]:
            if name.lower() in _HTTP_RESERVED:
                raise UsageError(f"headers cannot set {name}: each request has its own.", "Remove it.")
            if not _HEADER_NAME.fullmatch(name) or not _HEADER_VALUE.fullmatch(str(value)):
                raise UsageError(
                    f"{shown(name)} cannot be sent as a header.",
                    "Use printable ASCII, with no line break and no space at either end.",
                )


BrokerInput = KafkaInput | NatsInput | RedisInput
BrokerOutput = KafkaOutput | NatsOutput | RedisOutput
