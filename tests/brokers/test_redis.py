"""What is particular to Redis: fields, deleted entries and lost writes."""

import asyncio
from typing import Any

import pytest

from streammerge.connectors.redis.link import RedisLink
from streammerge.errors import ResourceError, UsageError
from streammerge.runtime.obstacles import Obstacles
from tests.brokers.clients import eventually, first_cursor, reading, records, rest, sending, take
from tests.brokers.servers import RedisServer


def add(redis: RedisServer, *numbers: int) -> None:
    redis.run(*(["XADD", "events", f"{n}-0", "data", n] for n in numbers))


async def test_the_record_is_in_the_named_field(redis: RedisServer, caplog: pytest.LogCaptureFixture) -> None:
    redis.run(["XADD", "events", "1-0", "kind", "body", "body", "{}"])
    async with sending(redis, field="body") as sender:
        await sender.send([b"[]"], None)
    async with reading(redis, field="body", follow=False) as log:
        assert await rest(log) == [b"{}", b"[]"]
    assert caplog.text.count("other fields beside body") == 1


@pytest.mark.parametrize(
    ("pairs", "payload"),
    [
        (["id", 1, "paid", 5], b'{"id":1,"paid":5}'),
        (["data", "x", "paid", 5], b'{"data":"x","paid":5}'),
        (["a", "-1.10", "b", "1" * 30, "c", "true"], b'{"a":-1.10,"b":%b,"c":true}' % (b"1" * 30)),
        (
            ["a", "007", "b", "1e5", "c", "", "d", "1\n", "e", "null"],
            rb'{"a":"007","b":"1e5","c":"","d":"1\n","e":"null"}',
        ),
        (['"é', '{"n": 1}'], r'{"\"é":"{\"n\": 1}"}'.encode()),
        (["n", 1, "n", 2], b'"entry 1-0 has a field twice: n=1&n=2'),
        (["n", b"\xff"], b'"entry 1-0 is not UTF-8: n=%FF'),
    ],
)
async def test_an_entry_with_other_fields_is_a_record_of_its_fields(
    redis: RedisServer, pairs: list[object], payload: bytes
) -> None:
    redis.run(["XADD", "events", "1-0", *pairs])
    async with reading(redis, follow=False) as log:
        assert await rest(log) == [payload]


async def test_a_full_server_can_be_read(redis: RedisServer) -> None:
    add(redis, 1, 2, 3)
    redis.run(["CONFIG", "SET", "maxmemory", 1])
    async with reading(redis, follow=False, connect_timeout="3s") as log:
        assert await rest(log) == [b"1", b"2", b"3"]


async def test_a_trim_between_the_entries_and_the_counters_is_not_misjudged(
    redis: RedisServer, monkeypatch: pytest.MonkeyPatch
) -> None:
    add(redis, 1, 2, 3)
    pipeline = RedisLink.pipeline

    async def interrupted(link: RedisLink, *commands: Any) -> list[Any]:
        replies = await pipeline(link, *commands[:2])
        redis.trim("events", keep=2)
        return replies + await pipeline(link, *commands[2:])

    async with reading(redis, follow=False, lost="skip") as log:
        monkeypatch.setattr(RedisLink, "pipeline", interrupted)
        payloads, cursor = await take(log, 2)
    assert (payloads, cursor["passed"]) == ([b"2", b"3"], 3)


async def test_entries_deleted_before_the_start_or_after_being_read_are_no_loss(redis: RedisServer) -> None:
    add(redis, 1, 2, 3, 4)
    redis.run(["XDEL", "events", "2-0"])
    async with reading(redis) as log:
        assert (await take(log, 2, size=2))[0] == [b"1", b"3"]
        redis.run(["XDEL", "events", "3-0"])
        assert (await take(log, 1))[0] == [b"4"]
        redis.run(["XDEL", "events", "1-0", "4-0"])
        add(redis, 5)
        assert (await take(log, 1))[0] == [b"5"]


async def test_an_unread_entry_deleted_from_the_middle_is_reported(
    redis: RedisServer, caplog: pytest.LogCaptureFixture
) -> None:
    add(redis, 1, 2, 3)
    async with reading(redis) as log:
        await take(log, 1, size=1)
        redis.run(["XDEL", "events", "2-0"])
        assert (await take(log, 1))[0] == [b"3"]
        assert "1 unread entries were deleted" in caplog.text
        add(redis, 4)
        redis.trim("events", keep=1)
        assert (await take(log, 1))[0] == [b"4"]


async def test_a_server_that_lost_its_last_writes_is_noticed(redis: RedisServer) -> None:
    add(redis, 1, 2)
    cursor = await first_cursor(redis, start="end")
    redis.delete("events")
    add(redis, 1, 3, 4)
    async with reading(redis, cursor) as log:
        with pytest.raises(ResourceError, match="never had entry 2-0"):
            await log.read(100)


async def test_a_key_of_another_type_is_refused(redis: RedisServer) -> None:
    redis.run(["SET", "text", "1"])
    with pytest.raises(UsageError, match="not a stream"):
        await first_cursor(redis, stream="text")
    with pytest.raises(UsageError, match="not a stream"):
        async with sending(redis, "text"):
            pass


async def test_a_full_server_holds_the_sender_back(redis: RedisServer, caplog: pytest.LogCaptureFixture) -> None:
    async with sending(redis, "new") as sender:
        redis.run(["CONFIG", "SET", "maxmemory", 1])
        with (obstacles := Obstacles()).collecting():
            sent = asyncio.create_task(sender.send(records(0, 50), None))
        await eventually(lambda: "maxmemory" in caplog.text)
        assert "Make room" in repr(obstacles.latest())
        redis.run(["CONFIG", "SET", "maxmemory", 0])
        await sent
    assert redis.messages("new") == records(0, 50)


async def test_a_server_that_fills_just_before_exec_holds_the_sender_back(
    redis: RedisServer, caplog: pytest.LogCaptureFixture, monkeypatch: pytest.MonkeyPatch
) -> None:
    from redis.asyncio.connection import Connection

    send = Connection.send_packed_command

    async def fill_before_exec(connection: Any, packed: list[bytes], *args: Any, **keys: Any) -> None:
        monkeypatch.undo()
        queued, mark, end = b"".join(packed).rpartition(b"*1\r\n$4\r\nEXEC")
        await send(connection, [queued])
        await eventually(lambda: b" multi=50 " in redis.run(["CLIENT", "LIST"]))
        redis.run(["CONFIG", "SET", "maxmemory", 1])
        await send(connection, [mark + end])

    async with sending(redis, "new") as sender:
        monkeypatch.setattr(Connection, "send_packed_command", fill_before_exec)
        sent = asyncio.create_task(sender.send(records(0, 50), None))
        await eventually(lambda: "maxmemory" in caplog.text or sent.done())
        redis.run(["CONFIG", "SET", "maxmemory", 0])
        await sent
    assert redis.messages("new") == records(0, 50)


async def test_a_server_with_little_room_gets_smaller_transactions(redis: RedisServer) -> None:
    payloads = records(0, 1000, padding=1000)
    async with sending(redis, "new") as sender:
        used = int(redis.run(["INFO", "memory"]).partition(b"used_memory:")[2].split()[0])
        redis.run(["CONFIG", "SET", "maxmemory", used + 700_000])
        sent = asyncio.create_task(sender.send(payloads, None))
        await eventually(lambda: redis.run(["XLEN", "new"]))
        redis.run(["CONFIG", "SET", "maxmemory", 0])
        await sent
    assert redis.messages("new") == payloads
