"""Nested values: in Parquet, in the paths of options, and around or inside records."""

import json
from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streammerge as sm
from streammerge.formats.decoding import Ahead
from streammerge.formats.options import InputOptions
from streammerge.formats.text_reader import TextReader
from streammerge.records.origin import InputId

OLD = [
    {"id": 1, "meta": {"seen": "mon", "rev": 1, "pay": {"sum": 1.5}}, "items": [{"sku": "a"}, {"sku": "b"}]},
    {"id": 2, "meta": {"seen": "mon", "rev": 1, "pay": {"sum": 2.25}}, "items": []},
    {"id": 3, "meta": None, "items": None},
]
NEW = [
    {"id": 1, "meta": {"rev": 1, "seen": "tue", "pay": {"sum": 1.51}}, "items": [{"sku": "a"}, {"sku": "b"}]},
    {"id": 2, "meta": {"seen": "tue", "rev": 2, "pay": {"sum": 2.25}}, "items": []},
    {"id": 3, "meta": None, "items": None},
]


@pytest.fixture(params=["jsonl", "parquet"])
def nested(request, tmp_path, quick_cli):
    """Runs a command on `old` and `new` in either format, and gives the records that it writes."""

    def run(*arguments):
        named = [f"{each}.{request.param}" if each in ("old", "new") else each for each in arguments]
        outcome = quick_cli(*named, "--to", "jsonl")
        return list(map(json.loads, outcome.stdout.splitlines())) if outcome.code == 0 else outcome

    for name, records in (("old", OLD), ("new", NEW)):
        write(tmp_path / f"{name}.jsonl", records)
        assert quick_cli("merge", f"{name}.jsonl", "-o", f"{name}.parquet").code == 0
    return run


def write(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def test_records_come_back_as_they_were(nested):
    assert nested("merge", "old") == OLD


def test_a_member_with_no_one_type_is_json_text_wherever_it_turns_up(tmp_path, quick_cli):
    usual = {"a": {"n": 1, "odd": 1, "none": {}, "list": [1]}, "b": {"x": 1}}
    write(tmp_path / "a.jsonl", [usual] * 1500 + [{"a": {"odd": "1", "late": True, "list": [[2], 3]}, "b": 7}])
    assert quick_cli("merge", "a.jsonl", "-o", "a.parquet").code == 0
    assert pq.read_table(tmp_path / "a.parquet").to_pylist()[-2:] == [
        {"a": {"n": 1, "odd": "1", "none": "{}", "list": ["1"], "late": None}, "b": '{"x": 1}'},
        {"a": {"n": None, "odd": '"1"', "none": None, "list": ["[2]", "3"], "late": True}, "b": "7"},
    ]


def test_the_members_of_several_inputs_are_united(tmp_path, quick_cli):
    write(tmp_path / "a.jsonl", [{"o": {"a": 1, "b": 1}}])
    write(tmp_path / "b.jsonl", [{"o": {"b": "x", "c": [True]}}])
    assert quick_cli("merge", "-s", "left-to-right", "a.jsonl", "b.jsonl", "-o", "o.parquet").code == 0
    assert pq.read_table(tmp_path / "o.parquet")["o"].to_pylist() == [
        {"a": 1, "b": "1", "c": None},
        {"a": None, "b": '"x"', "c": [True]},
    ]


@pytest.mark.parametrize("count", [1, 1500])
async def test_python_objects_are_nested_too(count):
    table = await sm.merge_greedy([{"o": {"a": [1]}}] * count + [{"o": {"b": "x"}}]).to_arrow()
    assert table["o"][-1].as_py() == {"a": None, "b": "x"}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ((), {1: ["meta.pay.sum", "meta.seen"], 2: ["meta.rev", "meta.seen"]}),
        (("--ignore", "meta.seen"), {1: ["meta.pay.sum"], 2: ["meta.rev"]}),
        (("--ignore", "meta.seen", "--tolerance", "meta.pay.sum=0.01"), {2: ["meta.rev"]}),
        (("--compare", "meta.pay,items"), {1: ["meta.pay.sum"]}),
    ],
)
def test_a_diff_names_the_members_that_differ(nested, options, expected):
    changed = nested("diff", "old", "new", "-k", "id", "--only", "changed", "--changes", "what", *options)
    assert {record["id"]: sorted(record["what"]) for record in changed} == expected


async def test_so_does_a_diff_of_python_objects():
    changed = await sm.diff(OLD, NEW, key="id", only="changed", changes="what", ignore="meta.seen").collect()
    assert [record["what"] for record in changed] == [
        {"meta.pay.sum": {"from": 1.5, "to": 1.51}},
        {"meta.rev": {"from": 1, "to": 2}},
    ]


def test_a_declared_type_says_how_a_member_compares(tmp_path, quick_cli):
    write(tmp_path / "a.jsonl", [{"id": 1, "pay": {"sum": "1.50"}}])
    write(tmp_path / "b.jsonl", [{"id": 1, "pay": {"sum": 1.5}}])
    diff = "diff", "a.jsonl", "b.jsonl", "-k", "id", "--exit-code"
    assert (quick_cli(*diff).code, quick_cli(*diff, "--type", "pay.sum=decimal").code) == (1, 0)


@pytest.mark.parametrize("option", ["--ignore", "--compare", "--drop"])
def test_a_misspelt_member_is_refused(nested, option):
    nested("diff", "old", "new", "-k", "id", option, "meta.sen").assert_error(2, "meta.sen", "meta.seen")
    nested("diff", "old", "new", "-k", "id", option, "items[0].sku").assert_error(2, "is in a list")


def test_elements_lengths_and_all_members(nested):
    columns = "-c", "n=length(items)", "-c", "items[1].sku", "-c", "far=items[9]", "-c", "meta.*"
    assert nested("merge", "old", *columns) == [
        {"n": 2, "items[1].sku": "b", "far": None, **OLD[0]["meta"]},
        {"n": 0, "items[1].sku": None, "far": None, **OLD[1]["meta"]},
        {"n": None, "items[1].sku": None, "far": None, "seen": None, "rev": None, "pay": None},
    ]
    assert [each["id"] for each in nested("sort", "old", "-k", "items[0].sku:nulls-last,id:desc")] == [1, 3, 2]


def test_fields_and_members_are_dropped(nested, tmp_path, quick_cli):
    expected = [{"id": 1, "meta": {"rev": 1}}, {"id": 2, "meta": {"rev": 1}}, {"id": 3, "meta": None}]
    assert nested("merge", "old", "--drop", "items,meta.seen,meta.pay") == expected
    assert nested("join", "old", "new", "-k", "id", "--drop", "items,meta.seen,meta.pay,meta_b,items_b") == expected
    quick_cli("merge", "old.jsonl", "--drop", "items,meta.seen,meta.pay", "-o", "o.parquet")
    assert pq.read_table(tmp_path / "o.parquet").to_pylist() == expected


def test_a_list_is_exploded(nested):
    records = nested("merge", "old", "--explode", "items", "-c", "id", "-c", "sku=items.sku")
    assert [tuple(each.values()) for each in records] == [(1, "a"), (1, "b"), (2, None), (3, None)]
    nested("merge", "old", "--explode", "itmes").assert_error(2, "--explode", "items")


def test_a_long_list_beside_a_long_value_is_exploded(tmp_path, quick_cli):
    write(tmp_path / "a.jsonl", [{"note": "x" * 100_000, "n": list(range(20_000))}, {"note": "", "n": "no list"}])
    lines = quick_cli("merge", "a.jsonl", "--explode", "n", "-c", "n", "--to", "csv").stdout.splitlines()
    assert lines == ["n", *map(str, range(20_000)), "no list"]


PAGE = '{"a": "}\\"", "b": [{"items": []}], "data": {"n": -1e3, "items": [{"id": 1},\n {"id": 2}], "z": {}}, "c": 0}\n'


@given(st.lists(st.integers(0, 2 * len(PAGE)), max_size=6))
def test_the_records_in_envelopes_are_found_wherever_the_data_is_cut(cuts):
    reader, data = TextReader(InputId(0, "a"), InputOptions(envelope="data.items"), "json", 1000), 2 * PAGE.encode()
    chunks = [data[start:stop] for start, stop in zip([0, *sorted(cuts)], [*sorted(cuts), None], strict=True)]
    results = [each for chunk in chunks for each in reader.push(chunk)] + list(reader.push(b"", Ahead.END))
    assert [record["id"] for each in results if each.batch for record in each.batch.records()] == [1, 2, 1, 2]
    assert not any(each.bad for each in results)


def test_a_path_needs_no_side_in_a_join_if_only_one_has_its_field(tmp_path, quick_cli):
    (tmp_path / "a.jsonl").write_text('{"id":1,"it":{"q":5}}\n')
    (tmp_path / "b.csv").write_text("id,j\n1,2\n")
    for inputs in (["a.jsonl", "b.csv"], ["b.csv", "a.jsonl"]):
        assert quick_cli("join", *inputs, "-k", "id", "-c", "q=it.q+j", "--to", "jsonl").records == [{"q": 7}]
        quick_cli("join", *inputs, "-k", "id", "-c", "q=a.j").assert_error(2, "not a side")


def test_an_envelope_with_odd_names(tmp_path, quick_cli):
    (tmp_path / "a.json").write_bytes(b'{"data":[{"id":1}],"caf\xe9":1}')
    assert quick_cli("merge", "a.json#data", "--to", "jsonl").records == [{"id": 1}]
    (tmp_path / "a.json").write_text('{"data":[{"id":1}],"data":[{"id":2}]}')
    quick_cli("merge", "a.json#data", "-o", "o.csv").assert_error(3, "member data twice")


def test_an_envelope_that_is_not_as_its_path_says(tmp_path, quick_cli):
    (tmp_path / "a.json").write_text(PAGE)
    quick_cli("merge", "a.json#data.itmes").assert_error(3, "no member data.itmes", "items?")
    quick_cli("merge", "a.json#data.n").assert_error(3, "data.n is not an array")
    assert "'a.json#data.items'" in quick_cli("merge", "a.json").stderr
    for length in (20, len(PAGE) - 8):
        (tmp_path / "a.json").write_text(PAGE[:length])
        quick_cli("merge", "a.json#data.items").assert_error(3, "ends before")


def test_partitions_follow_hive(tmp_path, quick_cli):
    (tmp_path / "a.csv").write_text("id,region\n1,north/east\n2,south\n3,\n")
    (tmp_path / "out").mkdir()
    write_all = "merge", "a.csv", "-o", "out/region={region}/part.parquet"
    assert quick_cli(*write_all) == (0, "", "")
    assert pq.read_schema(tmp_path / "out/region=__HIVE_DEFAULT_PARTITION__/part.parquet") == pa.schema(
        {"id": pa.int64()}
    )
    table = ds.dataset(tmp_path / "out", partitioning="hive").to_table().sort_by("id")
    assert table["region"].to_pylist() == ["north/east", "south", None]
    assert quick_cli("diff", "a.csv", "out/*/part.parquet", "-k", "id", "--exit-code").code == 0
    assert "out/region=south/part.parquet" in quick_cli(*write_all, "--where", "id != 2").stderr


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (pa.array([{"a": 1}]), pa.array([{"b": "x", "a": 2}])),
        (pa.array([{"a": 1}], pa.struct([("a", pa.int32())])), pa.array([{"a": 2**40}])),
        (pa.array([["x"]], pa.large_list(pa.string())), pa.array([[]])),
        (
            pa.array([[{"at": datetime(2024, 3, 1), "d": Decimal("1.50")}]]),
            pa.array([[{"f": 0.5, "raw": b"\xff"}], None]),
        ),
    ],
)
def test_stored_types_that_drift_stay_nested(quick_cli, tmp_path, first, second):
    tables = [pa.table({"v": values}) for values in (first, second)]
    for name, table in zip("ab", tables, strict=True):
        pq.write_table(table, tmp_path / f"{name}.parquet")
    assert quick_cli("merge", "a.parquet", "b.parquet", "--strategy", "left-to-right", "-o", "o.parquet").code == 0
    assert (
        pq.read_table(tmp_path / "o.parquet").to_pylist()
        == pa.concat_tables(tables, promote_options="permissive").to_pylist()
    )


@pytest.mark.parametrize("path", ["list.phone", "text.phone", "struct.phonee", "struct.map.phone", "id.x"])
async def test_a_member_that_cannot_be_dropped_is_refused(tmp_path, path):
    secret, as_map = {"phone": "secret", "n": 1}, pa.array([[("phone", "secret")]], pa.map_(pa.string(), pa.string()))
    struct = pa.StructArray.from_arrays([pa.array(["secret"]), as_map], ["phone", "map"])
    table = pa.table({"id": [1], "list": [[secret]], "text": ['{"phone":1}'], "struct": struct})
    pq.write_table(table, tmp_path / "a.parquet")
    for source in (table, tmp_path / "a.parquet"):
        with pytest.raises(sm.UsageError, match="drop"):
            await sm.read(source).drop(path).collect()
        assert "phone" not in (await sm.read(source).drop("struct.phone").collect())[0]["struct"]


@pytest.mark.parametrize("path", ["a.jsonl", "a.parquet"])
def test_a_declared_member_must_be_in_some_record(quick_cli, files, path):
    files(a_jsonl='{"pay":{"id":1}}\n' * 1500 + '{"pay":{"amount":"1.5"}}\n')
    quick_cli("merge", "a.jsonl", "-o", "a.parquet")
    assert quick_cli("merge", path, "--type", "pay.amount=decimal", "--to", "jsonl").code == 0
    result = quick_cli("merge", path, "--type", "pay.amont=decimal", "--to", "jsonl")
    assert result.code == 2 and "Did you mean pay.amount" in result.stderr


def test_empty_strings_among_dates_come_back_from_parquet(quick_cli, files):
    lines = '{"m":{"due":""},"l":[""]}\n{"m":{"due":"2024-01-01"},"l":["2024-01-01"]}\n'
    files(a_jsonl=lines)
    quick_cli("merge", "a.jsonl", "-o", "a.parquet")
    assert quick_cli("merge", "a.parquet", "--to", "jsonl").stdout == lines
