"""Parquet in many row groups, which are read and written side by side, and types that are guessed for it."""

from decimal import Decimal
from random import Random

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streammerge as sm

COUNT = 120_000


@pytest.fixture(scope="module")
def table():
    ids = Random(0).sample(range(COUNT), COUNT)
    return pa.table(
        {
            "id": ids,
            "part": [n % 7 for n in ids],
            "kind": [None if n % 11 == 0 else f"k{place // 9000 + n % 3}" for place, n in enumerate(ids)],
            "price": pa.array([Decimal(n) / 100 for n in ids], pa.decimal128(9, 2)),
            "note": [f"é{n}" for n in ids],
            "tags": [[n] * (n % 3) for n in ids],
        }
    )


@pytest.mark.parametrize("memory", ["1G", "8M"])
async def test_a_sort_is_read_whole_by_other_programs(tmp_path, table, memory):
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=9000)
    await sm.sort(sm.read(tmp_path / "a.parquet"), key="part,id:desc", memory=memory).write(
        path := tmp_path / "o.parquet"
    )
    expected = table.sort_by([("part", "ascending"), ("id", "descending")])
    assert (pq.ParquetFile(path).num_row_groups > 3) == (memory == "8M")
    for found in (pq.read_table(path), pl.read_parquet(path).to_arrow(), pa.table(duckdb.read_parquet(str(path)))):
        assert found.cast(table.schema) == expected
    assert pq.read_table(path, filters=[("part", "=", 6)]).num_rows == COUNT // 7


@pytest.mark.parametrize("memory", ["1G", "8M"])
async def test_a_diff_that_writes_only_differences(tmp_path, table, memory):
    pq.write_table(table.slice(5), tmp_path / "a.parquet", row_group_size=9000)
    kinds = [None if n == 77 else "" if n == 88 else kind for n, kind in enumerate(table["kind"].to_pylist())]
    pq.write_table(
        table.set_column(2, "kind", pa.array(kinds)).slice(0, COUNT - 3).sort_by("id"), tmp_path / "b.parquet"
    )
    inputs = sm.read(tmp_path / "a.parquet"), sm.read(tmp_path / "b.parquet")
    summary = await sm.diff(*inputs, key="part,id", only="new,deleted,changed", memory=memory).write(
        tmp_path / "o.parquet"
    )
    ids, found = table["id"].to_pylist(), pq.read_table(tmp_path / "o.parquet")
    assert summary.flags == {"new": 5, "deleted": 3, "changed": 2, "identical": COUNT - 10}
    assert found["id"].to_pylist() == sorted([*ids[:5], *ids[-3:], ids[77], ids[88]], key=lambda n: (n % 7, n))


@pytest.mark.parametrize(
    "last", ["x", "1.5", "1.5555", "007", "1" * 25, "1e3", "NA", "2024-01-01T00:00:00.123456789Z", ""]
)
@pytest.mark.parametrize("usual", ["12", "1.25", "2024-01-01", "2024-01-01T00:00:01", "word"])
def test_a_column_does_not_depend_on_where_a_value_sits(tmp_path, quick_cli, usual, last):
    tables = []
    for values in ([usual] * 1200 + [last], [last] + [usual] * 1200):
        (tmp_path / "a.csv").write_text("a,b\n" + "".join(f"1,{value}\n" for value in values))
        assert quick_cli("merge", "a.csv", "-o", "a.parquet").code == 0
        tables.append(pq.read_table(tmp_path / "a.parquet").sort_by("b"))
    assert tables[0].equals(tables[1], check_metadata=True)
