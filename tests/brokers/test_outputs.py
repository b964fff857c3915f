"""What every broker output promises."""

import asyncio

import pytest

from streammerge.errors import ResourceError
from tests.brokers.clients import eventually, leaving_no_thread_or_descriptor, records, sending
from tests.brokers.servers import Broker


async def test_everything_is_stored_in_order_when_send_returns(broker: Broker) -> None:
    payloads = records(0, 5000) + records(5000, 5003, padding=600_000)
    async with sending(broker) as sender:
        await sender.send([], None)
        await sender.send(payloads[:1], None)
        await sender.send(payloads[1:], None)
        assert broker.messages("events") == payloads


async def test_rides_out_a_restart(broker: Broker, caplog: pytest.LogCaptureFixture) -> None:
    async with sending(broker) as sender:
        await sender.send(records(0, 100), None)
        broker.stop()
        sent = asyncio.create_task(sender.send(records(100, 3000), None))
        await eventually(lambda: "is unavailable" in caplog.text)
        assert not sent.done()
        broker.start()
        await sent
    assert list(dict.fromkeys(broker.messages("events"))) == records(0, 3000)
    assert "pad" not in caplog.text


@pytest.mark.parametrize("trouble", ["stop", "freeze"])
async def test_cancelling_during_an_outage_leaves_nothing_behind(broker: Broker, trouble: str) -> None:
    async with leaving_no_thread_or_descriptor(), sending(broker) as sender:
        getattr(broker, trouble)()
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.2):
                await sender.send(records(0, 20, padding=900_000), None)


async def test_a_broker_out_of_reach_at_the_start_is_an_error(broker: Broker) -> None:
    broker.stop()
    with pytest.raises(ResourceError, match=r"cannot reach \w+://127\.0\.0\.1"):
        async with sending(broker, connect_timeout="200ms"):
            pass
