"""What an ordered operator sees of its inputs."""

import asyncio

from streammerge.records.batch import Batch
from streammerge.records.keys.keys import ListKeys
from streammerge.records.origin import InputId, Span
from streammerge.records.rows.object_rows import ObjectRows
from streammerge.runtime.budget import Budget
from streammerge.runtime.channel import Channel
from streammerge.runtime.watermark import Watermarks
from tests.clock import run_virtually


def batch_of(*keys):
    return Batch(ObjectRows(list(keys)), Span(InputId(0, "a"), range(len(keys))), ListKeys(list(keys)))


def test_a_record_that_is_out_of_order_does_not_take_the_watermark_back():
    async def main():
        channel = Channel("a", Budget(), live=True)
        channel.push(batch_of(1, 5, 3, 7))
        (first,) = await Watermarks(None).look([channel], 3)
        channel.end()
        (whole,) = await Watermarks(None).look([channel])
        return first.keys.values, first.is_all, whole.keys.values, whole.is_all

    assert run_virtually(main()) == ([1, 5, 5], False, [1, 5, 5, 7], True)


def test_a_silent_edge_is_idle_after_the_timeout_and_until_it_has_records():
    async def main():
        channel, watermarks = Channel("a", Budget(), live=True), Watermarks(2)
        while not (marks := await watermarks.look([channel]))[0].is_idle:
            await watermarks.wait(marks)
        waited, was_passed_over = asyncio.get_running_loop().time(), channel.passed_over
        channel.push(batch_of(1))
        (mark,) = await watermarks.look([channel])
        return round(waited, 6), was_passed_over, mark.is_idle, channel.passed_over

    assert run_virtually(main()) == (2, True, False, False)
