"""Parquet as other systems write it."""

from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streammerge as sm

FAR = [datetime(9999, 12, 31, 23, 59, 59, 999999), None, datetime(1, 1, 1)]
FINE = pa.array([1_700_000_000_123_456_789, None, -1], pa.timestamp("ns"))


def write(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)


@pytest.mark.parametrize("store_schema", [False, True])
def test_int96_keeps_far_years_and_nanoseconds(quick_cli, tmp_path, store_schema):
    columns = {"far": FAR, "fine": FINE, "within": [{"at": [each]} for each in FAR], "text": ["a", "b", "c"]}
    write(
        tmp_path / "a.parquet",
        columns,
        use_deprecated_int96_timestamps=True,
        store_schema=store_schema,
        row_group_size=2,
    )
    write(tmp_path / "plain.parquet", columns)
    assert "9999-12-31T23:59:59.999999,2023-11-14T22:13:20.123456789" in (
        text := quick_cli("merge", "a.parquet").stdout
    )
    assert text == quick_cli("merge", "plain.parquet").stdout


def test_int96_that_no_type_holds_is_an_error(quick_cli, tmp_path):
    options = {"compression": "none", "use_dictionary": False, "use_deprecated_int96_timestamps": True}
    write(path := tmp_path / "a.parquet", {"at": [datetime(9999, 1, 1, 0, 0, 1)]}, **options)
    path.write_bytes(path.read_bytes().replace((10**9).to_bytes(8, "little"), (10**9 + 1).to_bytes(8, "little")))
    quick_cli("merge", "a.parquet").assert_error(3, "the column at has both")


def test_a_damaged_page_is_an_error(quick_cli, tmp_path):
    options = {"compression": "none", "use_dictionary": False, "write_statistics": False, "write_page_checksum": True}
    write(path := tmp_path / "a.parquet", {"v": [1111111]}, **options)
    path.write_bytes(path.read_bytes().replace(*(n.to_bytes(8, "little") for n in (1111111, 1111110))))
    quick_cli("merge", "a.parquet").assert_error(3, "damaged")


@pytest.fixture
def dataset(tmp_path):
    folders = ["year=2023/zip=01067/shop=a%2Fb", "year=2024/zip=10115/shop=__HIVE_DEFAULT_PARTITION__"]
    for number, folder in enumerate(folders):
        write(tmp_path / "run=5" / folder / "0.parquet", {"id": [number]})
    return tmp_path / "run=5"


async def test_folders_that_a_glob_matches_are_fields(dataset, quick_cli, tmp_path):
    await sm.read(dataset / "**/*.parquet").write(tmp_path / "all.parquet")
    assert pq.read_table(tmp_path / "all.parquet").to_pylist() == [
        {"id": 0, "year": 2023, "zip": "01067", "shop": "a/b"},
        {"id": 1, "year": 2024, "zip": "10115", "shop": None},
    ]


def test_they_are_keys_like_any_other_and_can_be_saved(dataset, quick_cli, tmp_path):
    assert (
        quick_cli("sort", "run=5/*/*/*/*", "-k", "year:desc").stdout
        == "id,year,zip,shop\n1,2024,10115,\n0,2023,01067,a/b\n"
    )
    assert quick_cli("merge", "run=5/year=2023/*/*/*", "--state", "state", "-o", "out.csv").code == 0
    assert (tmp_path / "out.csv").read_text() == "id,zip,shop\n0,01067,a/b\n"


def test_a_column_outranks_a_folder(quick_cli, tmp_path):
    write(tmp_path / "id=1" / "a.parquet", {"id": [2]})
    assert quick_cli("merge", "*/a.parquet").stdout == "id\n2\n"


def test_infinite_and_far_moments(quick_cli, tmp_path):
    most = 2**63 - 1
    columns = {
        "at": pa.array([most, -most, 2**62, None], pa.timestamp("us", "UTC")),
        "fine": pa.array([most, -most, 0, None], pa.timestamp("ns")),
        "day": pa.array([2**31 - 1, 1 - 2**31, 0, None], pa.int32()).cast(pa.date32()),
    }
    write(tmp_path / "a.parquet", columns)
    assert quick_cli("merge", "a.parquet").stdout.split()[1:4] == [
        "infinity,infinity,infinity",
        "-infinity,-infinity,-infinity",
        "148108-07-06T14:00:27.387904Z,1970-01-01T00:00:00,1970-01-01",
    ]


@pytest.mark.parametrize("option", ["--skip-footer=1", "--skip-rows=1", "--names=x"])
@pytest.mark.parametrize("stored", ["a.parquet", "a.db#t"])
def test_an_option_for_lines_needs_an_input_that_has_some(quick_cli, files, option, stored):
    files(a_csv="x\n1\n2\n", b_csv="x\nx\n3\n")
    quick_cli("merge", "a.csv", "-o", stored)
    if option != "--names=x" or stored == "a.parquet":
        assert "stores its columns" in quick_cli("merge", stored, option).stderr
    assert quick_cli("merge", stored, "b.csv", option).code == 0


def test_a_glob_leaves_out_what_spark_has_not_committed(quick_cli, tmp_path):
    for number, folder in enumerate(("_temporary/0/task", "_old")):
        (tmp_path / "t" / folder).mkdir(parents=True)
        pq.write_table(pa.table({"n": [number]}), tmp_path / "t" / folder / "part.parquet")
    assert quick_cli("merge", "t/**/*.parquet", "--to", "csv").stdout == "n\n1\n"
    assert quick_cli("merge", "t/_temporary/**/*.parquet", "--to", "csv").stdout == "n\n0\n"
