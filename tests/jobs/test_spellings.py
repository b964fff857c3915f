"""A value means in every step what it meant in its input, whatever was merged in or filtered out before."""

import json
import tempfile
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streammerge as sm
from tests.clock import run_virtually
from tests.daemon.job_rig import records_of, toml
from tests.inputs import tiny_blocks


def moment(number):
    """Its day could be a month, but for -1."""
    day = datetime(2024, 1, 31, tzinfo=UTC) if number < 0 else datetime(2024, number % 12 + 1, 5, tzinfo=UTC)
    return day + timedelta(hours=12 + number % 5)


def local(zone, pattern):
    return lambda number: moment(number).astimezone(ZoneInfo(zone)).strftime(pattern)


def amount(number):
    return Decimal("1234.5") if number < 0 else Decimal(1000 + 250 * number)


# By family: the meaning of a number, and the ways to spell that with an input's options. -1 shows the notation.
FAMILIES = [
    (
        moment,
        "'2024-06-05T14:00:00Z'",
        [
            (local("UTC", "%Y-%m-%dT%H:%M:%SZ"), {}),
            (local("UTC", "%d/%m/%Y %H:%M"), {}),
            (local("UTC", "%m/%d/%Y %I:%M %p"), {"nulls": ["-"]}),
            (local("Europe/Berlin", "%Y-%m-%d %H:%M"), {"timezone": "Europe/Berlin"}),
            (local("America/New_York", "%d.%m.%Y %H:%M"), {"timezone": "America/New_York"}),
            (local("UTC", "%d-%m-%y %Hh"), {"types": {"v": "datetime(%d-%m-%y %Hh)"}}),
            (lambda number: f"{moment(number).timestamp():.0f}", {"types": {"v": "datetime(%s)"}}),
        ],
    ),
    (
        amount,
        "2500",
        [
            (lambda number: str(amount(number)), {}),
            (lambda number: f"{amount(number):,}", {"nulls": ["-"]}),
            (lambda number: f"{amount(number):,}".translate(str.maketrans(",.", ".,")), {}),
            (lambda number: f"${amount(number):,}", {"types": {"v": "decimal(.)"}}),
        ],
    ),
]
BOUNDS = {moment: datetime(2024, 6, 5, 14, tzinfo=UTC), amount: 2500}
FIRST_STEPS = [
    {"operation": "merge", "strategy": "left-to-right"},
    {"operation": "sort", "key": "id"},
    {"operation": "sort", "key": "id", "columns": ["v", "id", "one"]},
]


def write(path, spell, null, records):
    cells = ((id, null if number is None else spell(number)) for id, number in records)
    path.write_text("id,v,one\n" + "".join(f'{id},"{cell}",1\n' for id, cell in cells))


@settings(max_examples=4 * settings().max_examples)
@given(st.data(), st.sampled_from(FAMILIES), st.sampled_from(FIRST_STEPS), st.sampled_from([32, None]))
def test_a_later_step_reads_each_value_as_its_input_spells_it(data, family, first, block):
    meaning, bound, spellings = family
    chosen = data.draw(st.lists(st.sampled_from(spellings), min_size=1, max_size=3))
    last = data.draw(st.sampled_from(["sort", "where", "newest", "join", "join where", "diff", "asof"]))
    numbers = st.lists(st.none() | st.integers(0, 14), min_size=1, max_size=5)
    with tempfile.TemporaryDirectory() as name, tiny_blocks(block):
        folder, inputs, records = Path(name), [], []
        for index, (spell, options) in enumerate(chosen):
            own = list(enumerate([*data.draw(numbers), 3], len(records) + 1))
            write(folder / f"{index}.csv", spell, options.get("nulls", ["NA"])[0], [*own, (0, -1)])
            inputs.append({"name": str(index), "path": f"{index}.csv", **options})
            records += own
        write(folder / "plain.csv", spellings[0][0], "", records)
        steps = [{**first, "name": "first", "inputs": [each["name"] for each in inputs], "where": "id > 0"}]
        if data.draw(st.booleans()):
            steps.append({"operation": "merge", "name": "between"})
        both = {"operation": "join", "inputs": [steps[-1]["name"], "plain"]}
        values = {id: meaning(number) for id, number in records if number is not None}
        nulls = [id for id, _ in records if id not in values]
        above = [id for id, value in values.items() if value >= BOUNDS[meaning]]
        same = {"columns": ["in_a.id"], "where": "in_a.id = in_b.id"}
        step, expected = {
            "sort": ({"operation": "sort", "key": "v"}, [*nulls, *sorted(values, key=values.get)]),
            "where": ({"operation": "sort", "key": "id", "where": f"v >= {bound}"}, above),
            "newest": ({"operation": "sort", "key": "one", "newest": "v"}, sorted(values, key=values.get)[-1:]),
            "join": ({**both, "key": "v", **same}, list(values)),
            "join where": ({**both, "key": "id", "where": f"in_a.v >= {bound}"}, above),
            "diff": ({**both, "operation": "diff", "key": "id", "only": "identical"}, [id for id, _ in records]),
            "asof": ({**both, "key": "id", "time": "v", "asof": True, "within": "0s"}, list(values)),
        }[last]
        inputs += [{"name": "plain", "path": "plain.csv"}] * ("inputs" in step)
        job = {"inputs": inputs, "steps": [*steps, {**step, "name": "last"}], "outputs": [{"path": "out.jsonl"}]}
        (folder / "job.toml").write_text(toml(job))
        run_virtually(sm.run_job(folder / "job.toml"))
        found = [int(record["id"]) for record in records_of(folder / "out.jsonl")]
        assert (found if last == "sort" else sorted(found)) == expected


@pytest.fixture
def files(tmp_path):
    def make(**texts):
        for name, text in texts.items():
            (tmp_path / f"{name}.csv").write_text(text.replace("|", "\n") + "\n")

    return make


def run_job(quick_cli, tmp_path, names, *steps, command="run", **output):
    inputs = [{"name": name, "path": f"{name}.csv"} for name in names]
    job = {"inputs": inputs, "steps": list(steps), "outputs": [{"connector": "stdio", **output}]}
    (tmp_path / "job.toml").write_text(toml(job))
    return quick_cli(command, "job.toml")


def test_the_value_that_shows_a_notation_may_be_late_and_filtered_out(files, quick_cli):
    files(a="id,v|" + "1,1.500|" * 30_000 + '2,"1.234,5"')
    with tiny_blocks(4096):
        done = quick_cli("merge", "a.csv", "-c", "w=v*2", "--for", "a.csv", "--where", "id=1")
    assert set(done.stdout.split()) == {"w", "3000"}


def test_one_input_does_not_settle_the_notation_of_another(files, quick_cli, tmp_path):
    files(a="v|31/01/2024", b="v|01/02/2024")
    done = run_job(quick_cli, tmp_path, "ab", {"operation": "merge"}, {"operation": "sort", "key": "v"})
    assert (done.code, "01/02/2024, in a notation that is ambiguous" in done.stderr) == (2, True)


def test_the_files_of_one_side_show_their_notation_together(files, quick_cli):
    files(a1="v|31/01/2024", a2="v|01/02/2024", b="v,w|2024-02-01,x")
    assert quick_cli("join", "a?.csv", "b.csv", "-k", "v").stdout == "v,w\n01/02/2024,x\n"


def test_check_knows_a_field_of_two_notations_for_numbers(files, quick_cli, tmp_path):
    files(a='v|"1.234,5"', b="v|2.5")
    assert run_job(quick_cli, tmp_path, "ab", {"operation": "merge"}, command="check", where="v > 10").code == 0


def test_a_marker_stays_null_beside_an_input_of_text(files, quick_cli, tmp_path):
    files(a="id,v|1,NA|2,5", b="id,v|3,NA|4,DE")
    done = run_job(
        quick_cli, tmp_path, "ab", {"operation": "merge"}, {"operation": "sort", "key": "id"}, format="jsonl"
    )
    assert [json.loads(line)["v"] for line in done.stdout.split()] == [None, "5", "NA", "DE"]


def test_a_remedy_after_a_join_is_for_the_input_that_has_the_field(files, quick_cli, tmp_path):
    files(a="k|1|2|3", b="k,w|1,5|2,6|3,x")
    steps = {"operation": "join", "key": "k"}, {"operation": "sort", "key": "k", "columns": ["z=w*2"]}
    assert 'types = { w = "TYPE" } on the input b' in run_job(quick_cli, tmp_path, "ab", *steps).stderr


@pytest.mark.parametrize("count", [1, 1100])
@pytest.mark.parametrize(("last", "meant"), [("", "z"), ("|2.5", "x")])
def test_the_other_files_of_a_glob_settle_only_a_point_that_its_own_values_do_not(files, quick_cli, count, last, meant):
    files(a1="v" + "|1.250" * count + last, a2='v|"3,5"', b="v,w|1.25,x|3.5,y|1250,z")
    paired = quick_cli("join", "a?.csv", "b.csv", "-k", "v", "-c", "w").stdout.split()
    assert sorted(paired) == sorted(["w", *[meant] * count, "y"])


@pytest.mark.parametrize("declared", [[], ["--type", "v=decimal"]])
@pytest.mark.parametrize("words", ["group -c sum(v)", "sort -k v", "merge --where v>2", "dedupe -k v"])
def test_a_point_is_in_doubt_beside_the_decimal_commas_of_a_file_that_is_read_alike(files, quick_cli, words, declared):
    files(a="v|1.250|7", b='v|"1.250,00"')
    done = quick_cli(*words.split(), "a.csv", "b.csv", *declared)
    assert (done.code, "ambiguous" in done.stderr) == (2, True)
    assert quick_cli(*words.split(), "a.csv", "b.csv", "--type", "v=decimal(,)").code == 0


def test_a_default_is_in_its_fields_notation(files, quick_cli):
    files(a='id,v|1,"1.234,5"', b="id|2")
    words = "merge", "a.csv", "b.csv", "--type", "v=decimal", "--to", "jsonl", "--default"
    assert [each["v"] for each in quick_cli(*words, "v=0,5").records] == [1234.5, 0.5]
    assert "notation of 1.234,5" in quick_cli(*words, "v=0.5").stderr


@pytest.mark.parametrize("day", ["31.01.2024", "01/31/2024", "2024/01/31", "Jan 31 2024", "2024-1-31", "2024-01-31"])
def test_the_default_of_a_type_is_in_its_fields_notation(files, quick_cli, day):
    files(a=f"id,v|1,{day}", b="id|2")
    quick_cli("merge", "a.csv", "b.csv", "--type", "v=date", "--missing", "default", "-o", "o.parquet")
    assert quick_cli("merge", "o.parquet").stdout.split() == ["id,v", "1,2024-01-31", "2,1600-01-01"]


async def test_python_gets_none_for_a_declared_marker_of_json(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"v":"-","w":1}\n{"w":-9}\n{"v":"x"}\n')
    records = await sm.read(tmp_path / "a.jsonl", nulls=["-", "-9"]).collect()
    assert [(each.get("v"), each.get("w")) for each in records] == [(None, 1), (None, None), ("x", None)]


@pytest.mark.parametrize("other", ["5", "x", '"1,5"'])
def test_a_column_of_nothing_but_its_own_markers_is_null(files, quick_cli, other):
    files(a="id,v|1,-", b=f"id,v|2,{other}|3,")
    inputs = "a.csv", "b.csv", "--for", "a.csv", "--null", "-"
    assert quick_cli("merge", "--where", "v is null", "-c", "id", *inputs).stdout.split() == ["id", "1", "3"]
    assert quick_cli("group", "-k", "v", "--to", "jsonl", *inputs).records[0] == {"v": None, "count": 2}


def test_a_date_keeps_its_notation_where_zones_differ(files, quick_cli):
    files(a="id,day|1,", b="id,day|2,14.02.2024")
    words = "--where", "day > '2024-01-01'", "--for", "b.csv", "--timezone", "America/New_York"
    assert quick_cli("merge", "a.csv", "b.csv", *words).stdout.split() == ["id,day", "2,14.02.2024"]


def test_stored_times_of_two_zones_become_instants(files, quick_cli):
    files(a="at|2024-03-13T09:30:00")
    for name in "ab":
        quick_cli("merge", "a.csv", "-o", f"{name}.parquet")
    quick_cli(
        "merge",
        "a.parquet",
        "b.parquet",
        "-k",
        "at",
        "-o",
        "o.parquet",
        "--for",
        "a.parquet",
        "--timezone",
        "Asia/Tokyo",
    )
    assert quick_cli("merge", "o.parquet").stdout.split() == ["at", "2024-03-13T00:30:00Z", "2024-03-13T09:30:00Z"]


async def test_python_gets_values_beside_a_field_of_two_notations(files, tmp_path):
    files(a="ok,d|TRUE,13/02/2024|NA,14/02/2024", b="ok,d|FALSE,2024-02-13")
    a, b = sm.read(tmp_path / "a.csv"), sm.read(tmp_path / "b.csv")
    merged = sm.merge_left_to_right(sm.merge_left_to_right(a, b), sm.read(tmp_path / "b.csv", timezone="Asia/Tokyo"))
    assert [each["ok"] for each in await merged.collect()] == [True, None, False, False]


def test_a_date_that_is_computed_from_no_value_decides_no_type(files, quick_cli):
    files(a="id,day", b="id,day|1,2024-02-13")
    quick_cli(
        "merge", "a.csv", "b.csv", "-o", "o.parquet", "--for", "a.csv", "-c", "id", "-c", "day=dateAdd(day, 1, 'day')"
    )
    assert quick_cli("merge", "o.parquet").stdout.split() == ["id,day", "1,2024-02-13"]


def test_the_usual_markers_stay_null_beside_an_input_that_has_its_own(files, quick_cli):
    files(a="id,v|1,\\N", b="id,v|2,1.50|3,-")
    counts = quick_cli("group", "a.csv", "b.csv", "-k", "id", "-c", "count(v)", "--for", "b.csv", "--null", "-")
    assert counts.stdout.split()[1:] == ["1,0", "2,1", "3,0"]


async def test_python_gets_each_inputs_values_after_a_diff_and_a_select(files, tmp_path):
    files(p="id,v|1,5", q="id,v|2,-|3,7", n="id,v|4,8|5,NA")
    old = sm.merge_left_to_right(sm.read(tmp_path / "p.csv"), sm.read(tmp_path / "q.csv", nulls=["-"]))
    records = await sm.diff(old, sm.read(tmp_path / "n.csv"), key="id").select("id", "v").collect()
    assert [each["v"] for each in records] == [5, None, 7, 8, None]


def test_a_choice_among_stored_local_times_is_an_instant(files, quick_cli):
    files(a="at|2024-03-13T19:30:00")
    quick_cli("merge", "a.csv", "-o", "a.parquet")
    quick_cli("merge", "a.parquet", "--timezone", "America/New_York", "-c", "n=nvl(at,at)", "-o", "o.parquet")
    assert quick_cli("merge", "o.parquet").stdout.split() == ["n", "2024-03-13T23:30:00Z"]


def test_a_dash_for_no_cents_is_no_minus(files, quick_cli):
    files(a="v|5'200.--|-3.-|0.50-")
    assert quick_cli("group", "a.csv", "-c", "sum(v)", "--type", "v=decimal(.)").stdout.split() == ["sum_v", "5196.50"]


async def test_a_member_keeps_its_inputs_zone_and_markers(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"id":1,"u":{"t":"2024-03-13T19:30:00","p":"-"}}\n')
    (tmp_path / "b.jsonl").write_text('{"id":2,"u":{"t":"2024-03-13T20:30:00","p":"-"}}\n')

    def both():
        a = sm.read(tmp_path / "a.jsonl", timezone="America/New_York", nulls=["-"])
        return sm.merge_left_to_right(a, sm.read(tmp_path / "b.jsonl", timezone="Asia/Tokyo"))

    async def ids(stream):
        return [each["id"] for each in await stream.collect()]

    assert await ids(both().where("u.t < '2024-03-13T12:00:00Z'")) == [2]
    assert await ids(sm.sort(both(), key="u.t")) == [2, 1]
    assert await ids(both().where("u.p is null")) == [1]
    assert await sm.group(both(), columns={"t": "min(u.t)"}).collect() == [{"t": "2024-03-13T11:30:00Z"}]


def test_an_empty_input_leaves_anothers_notation_alone(files, quick_cli):
    files(a='v|"1.234,50"|-|"2,25"', b="v")
    words = "-c", "max(v)", "--to", "jsonl", "a.csv", "b.csv", "--for", "a.csv", "--null", "-"
    assert quick_cli("group", *words).stdout == quick_cli("group", *(each for each in words if each != "b.csv")).stdout


async def test_a_stored_marker_is_a_null_key_after_a_merge(files, tmp_path):
    files(a="id,v|1,x|2,NA", b="id,v|8,NA")
    await sm.read(tmp_path / "a.csv").write(tmp_path / "a.parquet")
    both = sm.merge_left_to_right(sm.read(tmp_path / "a.parquet", nulls=["NA"]), sm.read(tmp_path / "b.csv"))
    assert [each["id"] for each in await sm.dedupe(both, key="v").collect()] == [1, 2, 8]


def test_a_job_with_state_does_not_guess_though_it_has_nothing_to_resume(files, quick_cli):
    files(a="k" + "|1.50" * 30_000 + '|"1,234.5"', b="k|1.5")
    with tiny_blocks(4096):
        done = quick_cli("join", "a.csv", "b.csv", "-k", "k", "-o", "o.csv", "--state", "state")
    assert done.code == 0, done.stderr
    assert len(quick_cli("merge", "o.csv").stdout.split()) == 30_001
