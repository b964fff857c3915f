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
    """A record whose value does not fit its declared type is rejected."""
    layout, shaped, taken = feed.schema.layout, feed.in_layout(batch), len(batch)
    if isinstance(shaped.rows, ObjectRows):
        return Objects(batch, shaped.rows.objects(), taken)
    declared = with_declared_types((*layout, *layout.beyond) if layout else ())
    if declared and (bad := await run.compute(partial(misfits, shaped, declared), batch.nbytes)):
        if error := rejects.add([bad[index] for index in sorted(bad)])[1]:
            raise error
        batch, shaped = batch.without(sorted(bad)), shaped.without(sorted(bad))
        await rejects.flush()
    records = await run.compute(partial(objects_of, shaped.rows, layout), batch.nbytes) if batch else []
    return Objects(batch, records, taken)
