"""The keys of Redis inputs and outputs."""

from typing import Any
from urllib.parse import parse_qs, urlsplit

from streammerge.connectors.network.remote import (
    SECRET,
    Broker,
    BrokerInput,
    BrokerOutput,
    origin_of,
    refuse_unknown,
    require_keys,
)
from streammerge.errors import UsageError
from streammerge.options import values
from streammerge.options.declare import option
from streammerge.structs import dataclass

_REDIS_SETTINGS = ("username", "password", "client_name")


@dataclass(frozen=True, kw_only=True, repr=False)
class Redis(Broker):
    url: str = option("", SECRET, "redis://HOST:PORT/DB, rediss:// for TLS, or unix:///PATH?db=DB.")
    stream: str = option("", values.TEXT, "The stream's key.")
    field: str | None = option(None, values.FIELD, "The entry's field that holds the record. Default: data.")

    @property
    def record_field(self) -> str:
        return self.field or "data"

    @property
    def default_name(self) -> str | None:
        return self.stream

    @property
    def address(self) -> str:
        return f"{origin_of(self.url, 'redis', 'rediss', 'unix')}/{self.database}/{self.stream}"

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
        require_keys(self, "a redis connector", "url", "stream")
        _ = self.address
        self.refuse_unused_tls("rediss")
        refuse_unknown(self.client, _REDIS_SETTINGS)


@dataclass(frozen=True, kw_only=True, repr=False)
class RedisInput(Redis, BrokerInput):
    def identity(self) -> dict[str, Any]:
        return {"database": self.database, "stream": self.stream, "field": self.record_field}


@dataclass(frozen=True, kw_only=True, repr=False)
class RedisOutput(Redis, BrokerOutput):
    pass
