"""Passwords and TLS against the real servers. Kafka's mock cluster has neither."""

from pathlib import Path
from typing import Any

import pytest

from streammerge.errors import ResourceError, UsageError
from tests.brokers.certificates import self_signed
from tests.brokers.clients import first_cursor, reading, rest, sending
from tests.brokers.servers import HOST, NatsServer, RedisServer

Server = NatsServer | RedisServer


@pytest.fixture(params=["nats", "redis"])
def server(request: pytest.FixtureRequest) -> Any:
    return request.getfixturevalue(request.param)


def restart(server: Server, *arguments: str) -> None:
    server.stop()
    server.command += arguments
    server.start()


async def round_trip(server: Server, **keys: Any) -> list[bytes]:
    async with sending(server, **keys) as sender:
        await sender.send([b"1"], None)
    async with reading(server, follow=False, **keys) as log:
        return await rest(log)


async def test_a_password_is_used_and_never_shown(server: Server, caplog: pytest.LogCaptureFixture) -> None:
    if isinstance(server, NatsServer):
        restart(server, "--user", "default", "--pass", "hunter/2")
        client = {"user": "default", "password": "hunter/2"}
    else:
        restart(server, "--requirepass", "hunter/2")
        client = {"password": "hunter/2"}
    url = f"{server.connector}://default:%s@{HOST}:{server.port}"
    assert await round_trip(server, client=client) == [b"1"]
    assert await round_trip(server, url=url % "hunter%2F2") == [b"1", b"1"]
    for keys in ({}, {"url": url % "hunter3"}):
        with pytest.raises(ResourceError, match=f"{HOST}:{server.port}.* refused the login") as caught:
            await first_cursor(server, **keys)
        assert "hunter" not in str(caught.value) + caplog.text


async def test_tls_with_a_client_certificate(server: Server, tmp_path: Path) -> None:
    cert, key = self_signed(tmp_path)
    if isinstance(server, NatsServer):
        restart(server, "--tlsverify", "--tlscert", cert, "--tlskey", key, "--tlscacert", cert)
        url = f"tls://{HOST}:{server.port}"
    else:
        files = ("--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", cert)
        restart(server, "--port", "0", "--tls-port", str(server.port), *files)
        url = f"rediss://{HOST}:{server.port}"
    assert await round_trip(server, url=url, tls_ca=cert, tls_cert=cert, tls_key=key) == [b"1"]
    with pytest.raises(ResourceError, match="not trusted"):
        await first_cursor(server, url=url)
    with pytest.raises(UsageError, match=r"cannot load .*absent\.pem"):
        await first_cursor(server, url=url, tls_ca=tmp_path / "absent.pem")
