"""Hypothesis strategies that give the same records as every kind of input, cut into batches anywhere.

@given(st.data())
def test_something(data):
    supply = data.draw(supplies([{"id": 1}, {"id": 2}]))
    with staged([supply], block=data.draw(blocks)) as (source,):
        records = asyncio.run(sm.merge_greedy(source).collect())

To come back equal from every kind, a field's values should be all integers or all words, or null.
"""

import asyncio
import csv
import json
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from unittest.mock import patch

from hypothesis import strategies as st

import streammerge as sm
from streammerge.runtime.budget import Budget

OBJECT_KINDS = ("generator", "batches", "list")
FILE_KINDS = ("csv", "jsonl", "parquet")
KINDS = OBJECT_KINDS + FILE_KINDS

blocks = st.sampled_from([None, 7, 24, 64])


@dataclass(frozen=True)
class Supply:
    """Records, and how they reach an operation."""

    records: list
    kind: str = "list"
    cuts: tuple = (1,)  # the lengths of its batches, repeated
    pauses: tuple = (1,)  # the turns of the event loop before each batch, repeated
    fields: tuple = ()  # of a file with a header; by default, those of its records

    def source(self, stem, **options):
        """An input for the library. A file is written at `stem`, and read with these options."""
        if self.kind in FILE_KINDS:
            return sm.read(self.write(stem), **options)
        if self.kind == "batches":
            return sm.from_batches(self._batches())
        return list(self.records) if self.kind == "list" else self._each()

    def write(self, stem):
        path = Path(f"{stem}.{self.kind}")
        fields = list(self.fields or dict.fromkeys(name for record in self.records for name in record))
        if self.kind == "jsonl":
            path.write_text("".join(json.dumps(record) + "\n" for record in self.records))
        elif self.kind == "csv":
            with path.open("w", newline="") as file:
                writer = csv.DictWriter(file, fields, lineterminator="\n")
                if fields:
                    writer.writeheader()
                writer.writerows(self.records)
        else:
            import pyarrow as pa
            import pyarrow.parquet as pq

            table = pa.table({name: [record.get(name) for record in self.records] for name in fields})
            pq.write_table(table, path, row_group_size=self.cuts[0])
        return path

    async def _batches(self):
        records = iter(self.records)
        for length, pause in zip(cycle(self.cuts), cycle(self.pauses)):
            for _ in range(pause):
                await asyncio.sleep(0)
            if not (batch := list(islice(records, length))):
                return
            yield batch

    async def _each(self):
        batches = self._batches()
        try:
            async for batch in batches:
                for record in batch:
                    yield record
        finally:
            await batches.aclose()


def supplies(records, kinds=KINDS, fields=()):
    """These records, as any of these kinds of input."""
    return st.builds(
        Supply,
        st.just(records),
        st.sampled_from(kinds),
        st.lists(st.integers(1, 6), min_size=1, max_size=3).map(tuple),
        st.lists(st.sampled_from([0, 1, 2, 5, 20]), min_size=1, max_size=3).map(tuple),
        st.just(tuple(fields)),
    )


@st.composite
def supplies_of(draw, inputs, kinds=KINDS, fields=()):
    """A supply for each list of records: all objects, all files of one kind, or any mix."""
    families = [OBJECT_KINDS, *([kind] for kind in FILE_KINDS)]
    chosen = draw(st.sampled_from([family for family in families if set(family) <= set(kinds)] + [kinds]))
    return [draw(supplies(records, chosen, fields)) for records in inputs]


@contextmanager
def tiny_blocks(size):
    """Files are read `size` bytes at a time, and one batch fills a channel. None changes nothing."""
    with ExitStack() as stack:
        if size:
            stack.enter_context(patch.object(Budget, "block", size))
        yield


@contextmanager
def staged(supplies, block=None, **options):
    """The library's input for each supply. Files are named 0.csv, 1.jsonl and so on, and last for the block."""
    with tempfile.TemporaryDirectory() as folder, tiny_blocks(block):
        yield [supply.source(Path(folder, str(index)), **options) for index, supply in enumerate(supplies)]
