"""What is particular to Redis: fields, deleted entries and lost writes."""

import asyncio

import pytest

from streammerge.errors import ResourceError, UsageError
from tests.brokers.clients import eventually, first_cursor, reading, records, rest, sending, take
from tests.brokers.servers import RedisServer


def add(redis: RedisServer, *numbers: int) -> None:
    redis.run(*(["XADD", "events", f"{n}-0", "data", n] for n in numbers))


async def test_the_record_is_in_the_named_field_and_an_entry_without_it_is_described(redis: RedisServer) -> None:
    redis.run(["XADD", "events", "1-0", "kind", "body", "body", "{}"], ["XADD", "events", "2-0", "n", b"\xff"])
    async with sending(redis, field="body") as sender:
        await sender.send([b"[]"], None)
    async with reading(redis, field="body", follow=False) as log:
        assert await rest(log) == [b"{}", 'entry 2-0 has no field body: {"n":"\ufffd"}'.encode(), b"[]"]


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
        sent = asyncio.create_task(sender.send(records(0, 50), None))
        await eventually(lambda: "maxmemory" in caplog.text)
        redis.run(["CONFIG", "SET", "maxmemory", 0])
        await sent
    assert redis.messages("new") == records(0, 50)
