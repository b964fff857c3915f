"""Records as the caller's own code gets them."""

from functools import partial
from typing import Any, NamedTuple

from streammerge.operations.inputs.declared import misfits, with_declared_types
from streammerge.records.batch import Batch
from streammerge.records.rows.object_rows import ObjectRows
from streammerge.records.values import objects_of
from streammerge.runtime.feed import Feed
from streammerge.runtime.rejects import Rejects
from streammerge.runtime.run import Run


class Objects(NamedTuple):
    batch: Batch
    records: list[Any]  # one for each of the batch's
    taken: int  # from the feed, with those that were rejected


async def as_objects(run: Run, feed: Feed, batch: Batch, rejects: Rejects) -> Objects:
    if isinstance(batch.rows, ObjectRows):
        return Objects(batch, batch.rows.objects(), len(batch))
    good = await _without_misfits(run, feed, batch, rejects)
    records = await run.compute(partial(objects_of, good.rows, feed.schema.layout), good.nbytes) if good else []
    return Objects(good, records, len(batch))


async def _without_misfits(run: Run, feed: Feed, batch: Batch, rejects: Rejects) -> Batch:
    """A record whose value does not fit its declared type is rejected."""
    layout = feed.schema.layout
    declared = with_declared_types((*layout, *layout.beyond) if layout else ())
    if declared and (bad := await run.compute(partial(misfits, batch, declared), batch.nbytes)):
        if error := rejects.add([bad[index] for index in sorted(bad)])[1]:
            raise error
        batch = batch.without(sorted(bad))
        await rejects.flush()
    return batch
