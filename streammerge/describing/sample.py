"""Taking an input's sample: its first records, which stay in its channel."""

import asyncio

from streammerge.describing.input import Input
from streammerge.records.rows.rows import Rows
from streammerge.records.schema.types import SAMPLE_SIZE

_QUIET = 0.05  # a live input's sample ends at a pause this long,
_LONGEST = 0.5  # or this long after it began


async def take_sample(input: Input, *, until_pause: bool) -> tuple[Rows | None, bool]:
    """Gives the sample, and whether it has all the records. With `until_pause`, a header alone will do."""
    if input.deferred:
        return await input.sample_apart()
    channel, now = input.channel, asyncio.get_running_loop().time
    channel.want(SAMPLE_SIZE)
    deadline = None
    while len(channel) < SAMPLE_SIZE and not (channel.full or channel.ended or channel.error):
        if not (until_pause and channel.live and (len(channel) or input.layout)):
            await channel.news(None)
            continue
        deadline, before = deadline or now() + _LONGEST, len(channel)
        await channel.news(_QUIET)
        if (len(channel) == before and not channel.working) or now() > deadline:
            break
    head = await channel.peek(SAMPLE_SIZE) if channel.ready else None
    channel.want(0)
    sample = head.rows.slice(0, min(len(head), SAMPLE_SIZE)).for_picking().defragmented() if head else None
    return sample, channel.all_shown(len(sample or ()))
