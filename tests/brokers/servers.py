"""Real NATS and Redis servers on free loopback ports, and the interface that tests use for any broker.

Every method blocks, so the same objects serve asyncio tests and tests that run the daemon.
"""

import asyncio
import importlib.util
import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol, TypeVar

import pytest

T = TypeVar("T")
HOST = "127.0.0.1"


class Broker(Protocol):
    connector: str

    def keys(self, stream: str, *, output: bool = False) -> dict[str, Any]:
        """The job-file keys of an input or output, `connector` included."""

    def create(self, stream: str) -> None: ...

    def delete(self, stream: str) -> None: ...

    def publish(self, stream: str, payloads: Sequence[bytes]) -> None: ...

    def messages(self, stream: str) -> list[bytes]: ...

    def trim(self, stream: str, keep: int) -> None:
        """Remove all but the newest messages, as retention does."""

    def stop(self) -> None:
        """Go away abruptly, keeping the data."""

    def start(self) -> None:
        """Come back at the same address."""

    def freeze(self) -> None:
        """Keep connections open but stop answering, until stopped."""

    def close(self) -> None: ...


def require(*, module: str | None = None, program: str | None = None) -> None:
    for name, find in ((module, importlib.util.find_spec), (program, shutil.which)):
        if name and not find(name):
            give_up = pytest.fail if os.environ.get("STREAMMERGE_REQUIRE_ALL") == "1" else pytest.skip
            give_up(f"{name} is not installed")


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])


class _Process:
    def __init__(self, folder: Path) -> None:
        self.port = free_port()
        self.folder = folder
        self.command: list[str] = []
        self._process: subprocess.Popen[bytes] | None = None

    def launch(self, ready: bytes) -> None:
        log = self.folder / "server.log"
        with log.open("wb") as output:
            self._process = subprocess.Popen(self.command, cwd=self.folder, stdout=output, stderr=output)
        while ready not in log.read_bytes():
            assert self._process.poll() is None, log.read_text()
            time.sleep(0.005)

    def stop(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()

    close = stop

    def freeze(self) -> None:
        assert self._process
        self._process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self._process.pid, os.WSTOPPED | os.WNOWAIT)  # its threads run on for a moment


class RedisServer(_Process):
    connector = "redis"

    def __init__(self, folder: Path) -> None:
        require(module="redis", program="redis-server")
        super().__init__(folder)
        self.command = ["redis-server", "--bind", HOST, "--port", str(self.port), "--save", ""]
        self.command += ["--appendonly", "yes", "--appendfsync", "no"]

    def start(self) -> None:
        self.launch(b"Ready to accept connections")

    def keys(self, stream: str, *, output: bool = False) -> dict[str, Any]:
        return {"connector": "redis", "url": f"redis://{HOST}:{self.port}", "stream": stream}

    def run(self, *commands: Sequence[Any]) -> Any:
        """Gives the last command's reply."""
        import redis

        connection: Any = redis.ConnectionPool(host=HOST, port=self.port, protocol=2).make_connection()
        try:
            connection.send_packed_command(connection.pack_commands(commands))
            return [connection.read_response() for _ in commands][-1]
        finally:
            connection.disconnect()

    def create(self, stream: str) -> None:
        self.run(["XGROUP", "CREATE", stream, "any", "$", "MKSTREAM"])

    def delete(self, stream: str) -> None:
        self.run(["DEL", stream])

    def publish(self, stream: str, payloads: Sequence[bytes]) -> None:
        self.run(*(["XADD", stream, "*", "data", payload] for payload in payloads))

    def messages(self, stream: str) -> list[bytes]:
        return [pairs[1] for _, pairs in self.run(["XRANGE", stream, "-", "+"])]

    def trim(self, stream: str, keep: int) -> None:
        self.run(["XTRIM", stream, "MAXLEN", keep])


class NatsServer(_Process):
    """A stream NAME stores the subjects NAME.>, and messages go to NAME.data unless told otherwise."""

    connector = "nats"

    def __init__(self, folder: Path) -> None:
        require(module="nats", program="nats-server")
        super().__init__(folder)
        self.command = ["nats-server", "-a", HOST, "-p", str(self.port), "-js", "-sd", str(folder)]
        self.url = f"nats://{HOST}:{self.port}"

    def start(self) -> None:
        self.launch(b"Server is ready")

    def configure(self, settings: str) -> None:
        """Start again with this as the configuration file."""
        self.stop()
        (self.folder / "server.conf").write_text(settings)
        self.command += ["-c", "server.conf"] * ("-c" not in self.command)
        self.start()

    def leads_cluster(self) -> bool:
        return b"Self is new JetStream cluster metadata leader" in (self.folder / "server.log").read_bytes()

    def keys(self, stream: str, *, output: bool = False) -> dict[str, Any]:
        place = {"subject": f"{stream}.data"} if output else {"stream": stream}
        return {"connector": "nats", "url": self.url, **place}

    def run(self, work: Callable[[Any], Awaitable[T]]) -> T:
        """Call `work` with a JetStream context."""
        import nats

        async def connected() -> T:
            async with await nats.connect(self.url) as client:
                return await work(client.jetstream(timeout=30))

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, connected()).result()

    def create(self, stream: str, **config: Any) -> None:
        self.run(lambda js: js.add_stream(name=stream, subjects=[f"{stream}.>"], **config))

    def delete(self, stream: str) -> None:
        self.run(lambda js: js.delete_stream(stream))

    def publish(self, stream: str, payloads: Sequence[bytes], subject: str = "data") -> None:
        async def work(js: Any) -> None:
            for start in range(0, len(payloads), 1000):
                chunk = payloads[start : start + 1000]
                await asyncio.gather(*[await js.publish_async(f"{stream}.{subject}", item) for item in chunk])

        self.run(work)

    def messages(self, stream: str) -> list[bytes]:
        from nats.js.api import AckPolicy, ConsumerConfig

        async def work(js: Any) -> list[bytes]:
            count = (await js.stream_info(stream)).state.messages
            reader = await js.pull_subscribe(f"{stream}.>", config=ConsumerConfig(ack_policy=AckPolicy.NONE))
            found: list[bytes] = []
            while len(found) < count:
                found += [message.data for message in await reader.fetch(min(count - len(found), 2000), 30)]
            return found

        return self.run(work)

    def trim(self, stream: str, keep: int) -> None:
        self.run(lambda js: js.purge_stream(stream, keep=keep or None))
