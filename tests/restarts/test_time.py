"""Joins in time, counts for each value and refreshed lookups, as jobs that are stopped and started."""

import asyncio
import os
from random import Random

import pytest

from streammerge.errors import Error
from streammerge.operations.join.time.operator import TimeJoin
from streammerge.operations.merge.sequence_per import SequencerPer
from tests.clock import run_virtually
from tests.daemon.job_rig import append, lines
from tests.restarts.jobs import Scenario
from tests.restarts.rig import Rig
from tests.restarts.test_any_job import check


def job(operation, options, *inputs):
    inputs = inputs or [{"path": f"{name}.jsonl", "follow": True} for name in "ab"]
    return {
        operation: options,
        "inputs": list(inputs),
        "outputs": [{"path": "out.jsonl"}],
        "rejects": "out-rejects",
        "max_rejects": 9,
    }


def busy(operation, options, record, memory="1G"):
    random = Random(0)
    texts = {f"{name}.jsonl": [lines([record(random, name, n)]) for n in range(90)] for name in "ab"}
    events = [(name, "".join(text[at : at + 30])) for at in (30, 60) for name, text in texts.items()]
    files = {name: "".join(text[:30]) for name, text in texts.items()}
    return Scenario(job(operation, options) | {"memory": memory}, files, events, 300, in_any_order=True)


def in_time(options, memory="1G"):
    def record(random, name, n):
        return {"k": random.randrange(4), "t": n // 3, name: n}

    return busy("join", {"key": "k", "time": "t", **options}, record, memory)


def counted():
    def record(random, name, n):
        return {"user": n % 9, "n": 2 * (n // 9 ^ 1) + (name == "b")}

    return busy("merge", {"strategy": "sequence", "key": "n", "per": "user"}, record)


@pytest.mark.parametrize("memory", ["1G", "2K"])
@pytest.mark.parametrize(
    "options",
    [
        *({"within": "-1s..2s", "how": how} for how in ("outer", "semi", "anti")),
        {"asof": True, "how": "left"},
        {"asof": True, "direction": "nearest", "within": 2},
        {"asof": True, "within": 1, "how": "anti"},
    ],
    ids=str,
)
def test_a_join_in_time_keeps_what_it_holds(options, memory):
    for seed in range(2):
        check(in_time(options, memory), seed)


def test_counts_and_waiting_records_are_kept():
    for seed in range(4):
        check(counted(), seed)


@pytest.mark.parametrize(
    ("scenario", "part", "forgotten"),
    [(in_time({"within": 2}), TimeJoin, {"pending": [b"", b""]}), (counted(), SequencerPer, {"pending": b""})],
    ids=["pairs", "records that are due"],
)
def test_it_finds_a_planted_fault(scenario, part, forgotten, monkeypatch):
    monkeypatch.setattr(part, "snapshot", lambda self, snapshot=part.snapshot: snapshot(self) | forgotten)

    def search():
        for seed in range(30):
            check(scenario, seed)

    with pytest.raises(AssertionError):
        search()


def played(tmp_path, job, story):
    with Rig(tmp_path, job).patched() as rig:
        run_virtually(story(rig))
    return rig


def test_a_checkpoint_costs_what_changed(tmp_path):
    def stored():
        return {path: path.stat() for path in (tmp_path / "job.state").rglob("*") if path.is_file()}

    async def story(rig):
        rig.start()
        await rig.settle(20)
        before = stored()
        append(tmp_path / "b.jsonl", lines([{"k": 7, "t": 1}]))
        await rig.settle()
        sizes = [(now.st_size, before[path].st_size if path in before else 0) for path, now in stored().items()]
        assert sum(size for size, _ in sizes) > 1_000_000
        assert sum(max(size - old, 0) for size, old in sizes) < 20_000
        await rig.stop()

    (tmp_path / "a.jsonl").write_text(lines({"k": n, "t": 0, "text": os.urandom(8).hex()} for n in range(50_000)))
    (tmp_path / "b.jsonl").write_text(lines([{"k": -1, "t": 0}]))
    assert len(played(tmp_path, job("join", {"key": "k", "time": "t", "within": 9}), story).records()) == 1


def test_a_sender_s_far_future_record_is_rejected_and_closes_nothing(tmp_path):
    def at(key, time):
        return {"k": key, "t": f"{time}:00Z"}

    async def story(rig):
        await rig.run(a=[at(1, "2024-01-01T10:00")], b=[at(0, "2024-01-01T10:00"), at(9, "2999-01-01T10:00")])
        await rig.run(b=[at(1, "2024-01-01T10:05"), at(0, "2024-01-01T11:00")])

    inputs = [{"name": name, "connector": "sender", "file": f"{tmp_path}/{name}.jsonl"} for name in "ab"]
    rig = played(tmp_path, job("join", {"key": "k", "time": "t", "within": "10m", "how": "left"}, *inputs), story)
    assert [record["t_b"] for record in rig.records()] == ["2024-01-01T10:05:00Z"]
    assert "2999" in (tmp_path / "out-rejects").read_text()


def lookup(tmp_path, changes, *, at_first=True, **options):
    """The name that A's record gets at first, and after each change of B."""

    async def story(rig):
        rig.start()
        for text in [None, *changes]:
            if text is not None:
                (tmp_path / "b.csv").write_text(text)
            await asyncio.sleep(12)
            append(tmp_path / "a.jsonl", lines([{"k": 1}] if at_first or text else []))
            await rig.settle()
        await rig.stop()

    (tmp_path / "a.jsonl").touch()
    (tmp_path / "b.csv").write_text("k,name\n1,old\n")
    inputs = {"path": "a.jsonl", "follow": True}, {"path": "b.csv"}
    rig = played(tmp_path, job("join", {"key": "k", "lookup": True, **options}, *inputs), story)
    return [record["name"] for record in rig.records()]


def test_a_lookup_loads_b_again_and_keeps_the_old_if_the_new_is_bad(tmp_path, caplog):
    changes = ["k,name\n1,newer\n", "", "k,name\n1,a,b\n", "name\nno key\n", "k,name\n", "name,k\nnewest,1\n"]
    assert lookup(tmp_path, changes, refresh="5s") == ["old", *["newer"] * 5, "newest"]
    assert caplog.text.count("cannot be read anew") >= 4


def test_without_refresh_a_changed_b_is_reported(tmp_path, caplog):
    assert lookup(tmp_path, ["k,name\n1,newer\n"]) == ["old", "old"]
    assert caplog.text.count("has changed") == 1


def test_a_s_first_record_finds_b_as_it_is_by_then(tmp_path):
    assert lookup(tmp_path, ["k,name\n1,newer\n"], at_first=False, refresh="5s") == ["newer"]


@pytest.fixture
def again(tmp_path):
    """`again(job, a=text)` adds text to CSV files, runs the job until it is quiet, and gives its rig."""

    def run(job, **added):
        for name, text in added.items():
            append(tmp_path / f"{name}.csv", text)
        rig.configure(job)
        run_virtually(rig.run())
        return rig

    with Rig(tmp_path, {}).patched() as rig:
        yield run


def followed(names, **types):
    return [
        {"name": name, "path": f"{name}.csv", "follow": True} | ({"types": types} if types else {}) for name in names
    ]


def per_u(per="u", **types):
    return job("merge", {"strategy": "sequence", "key": "n", "per": per}, *followed("a", **types))


@pytest.mark.parametrize(
    ("value", "before", "after"),
    [
        ("007", per_u(), per_u(u="int")),
        ("007", per_u(), per_u("u:int")),
        ("007", per_u(u="int"), per_u()),
        ("1.50", per_u(), per_u(u="decimal")),
        ("7", per_u(), per_u(u="text")),
        ("01/02/2024", per_u(u="text"), per_u(u="date(%d/%m/%Y)")),
        ("01/02/2024", per_u(u="date(%m/%d/%Y)"), per_u(u="date(%d/%m/%Y)")),
    ],
)
@pytest.mark.parametrize("memory", ["1G", "2K"])
def test_a_count_goes_on_when_its_value_gets_another_type(again, value, before, after, memory):
    def numbered(*numbers):
        return "".join(f"{value},{number}\n" for number in numbers)

    before, after = (each | {"memory": memory} for each in (before, after))
    assert again(before, a="u,n\n" + numbered(0, 1, 3, 5)).numbers() == [0, 1]
    assert again(after, a=numbered(2)).numbers() == [0, 1, 2, 3]
    assert again(after, a=numbered(4)).numbers() == [0, 1, 2, 3, 4, 5]
    assert again(before, a=numbered(6)).numbers() == [0, 1, 2, 3, 4, 5, 6]


def test_records_that_waited_under_another_spelling_go_out(again):
    assert again(per_u(), a="u,n\n007,0\n007,1\n7,2\n7,3\ntest,0\n").numbers() == [0, 1, 0]
    assert again(per_u(u="int")).numbers() == [0, 1, 0, 2, 3]


def test_another_start_lets_a_waiting_record_out_or_is_refused(again):
    def starting(start):
        return per_u() | {"merge": per_u()["merge"] | {"start": start}}

    assert again(starting(0), a="u,n\nx,1\nx,2\n").numbers() == []
    assert "gone by" in again(starting(2)).outcome.problem
    assert again(starting(1)).numbers() == [1, 2]
    assert "below the start" in again(starting(1), a="y,0\n").outcome.problem


def test_numbers_that_were_skipped_may_still_come_under_another_type(again):
    def skipping(job):
        return job | {"merge": job["merge"] | {"gap_timeout": "1s"}}

    assert again(skipping(per_u()), a="u,n\n007,0\n007,2\n").numbers() == [0, 2]
    assert again(skipping(per_u(u="int")), a="7,1\n7,3\n").numbers() == [0, 2, 1, 3]


@pytest.mark.parametrize("text", ["007,0\n7,0\n", "007,0\n007,1\n7,1\n", "007,1\n7,1\n"])
def test_a_type_that_makes_two_counts_clash_is_refused(again, text):
    written = again(per_u(), a="u,n\n" + text).numbers()
    assert "Undo the change" in again(per_u(u="int")).outcome.remedy
    assert again(per_u(), a="8,0\n").numbers() == [*written, 0]


@pytest.mark.parametrize("memory", ["1G", "2K"])
@pytest.mark.parametrize("pairing", [{"asof": True}, {"within": "-20s..0s"}], ids=str)
def test_a_join_in_time_keys_what_it_holds_anew(again, pairing, memory):
    def typed(**types):
        return job("join", {"key": "k", "time": "t", **pairing}, *followed("ab", **types)) | {"memory": memory}

    others = "".join(f"{k},7,other\n" for k in range(100, 400))
    again(typed(), a="k,t,n\n1,8,0\n", b=f"k,t,p\n1,5,one\n007,6,seven\ntest,6,odd\n{others}2,9,two\n")
    again(typed(k="decimal"))
    rig = again(typed(k="decimal"), a="7,10,1\n1.0,11,2\n", b="3,50,far\n")
    assert [(record["n"], record["p"]) for record in rig.records()] == [(0, "one"), (1, "seven"), (2, "one")]


def test_a_held_record_whose_key_no_longer_fits_is_rejected_once(again, tmp_path):
    def typed(**types):
        return job("join", {"key": "k", "time": "t", "within": 5, "how": "left"}, *followed("ab", **types))

    assert again(typed(), a="k,t,n\ngone,1,0\n,20,1\ntest,20,2\n007,21,3\n", b="k,t,p\n1,19,x\n").numbers() == [0, 1]
    rig = again(typed(k="int"), b="7,22,seven\n2,99,far\n")
    assert sorted((record["n"], record.get("p")) for record in rig.records()[2:]) == [(3, "seven")]
    assert (tmp_path / "out-rejects").read_text().count("k test does not fit the type int") == 1


def test_a_join_goes_on_when_its_times_get_another_unit(again):
    def typed(**types):
        return job("join", {"key": "k", "time": "t", "within": 5, "how": "left"}, *followed("ab", **types))

    assert again(typed(), a="k,t,n\n1,1000,0\n2,9000,1\n", b="k,t,p\n9,8000,x\n").numbers() == [0]
    rig = again(typed(t="datetime(epoch-ms)"), b="2,12000,near\n9,99000,far\n")
    assert [(record["n"], record.get("p")) for record in rig.records()] == [(0, None), (1, "near")]
    assert "late" not in rig.outcome


def test_a_type_that_a_held_time_does_not_fit_is_refused(again):
    def typed(**types):
        return job("join", {"key": "k", "time": "t", "within": 5}, *followed("ab", **types))

    again(typed(), a="k,t,n\n1,1.5,0\n", b="k,t\n2,1\n")
    assert "its time does not fit" in again(typed(t="datetime")).outcome.problem
    assert again(typed(), b="1,2\n").numbers() == [0]


def test_a_change_of_range_is_refused_in_its_own_words(again):
    def within(range):
        return job("join", {"key": "k", "time": "t", "within": range}, *followed("ab"))

    again(within("5s"), a="k,t\n1,1\n", b="k,t\n1,1\n")
    assert "within was 5s, and is -0.5s..2h." in again(within("-500ms..120m")).outcome.problem
    assert not isinstance(again(within("-5s..5000ms")).outcome, Error)


@pytest.mark.parametrize("empty", ["", "k,p\n"])
def test_a_lookup_does_not_resume_on_a_b_that_has_become_empty(again, tmp_path, quick_cli, empty):
    anti = job("join", {"key": "k", "lookup": True, "how": "anti", "refresh": "1s"}, *followed("a"), {"path": "b.csv"})
    again(anti, a="k,n\n1,0\n", b="k,p\n1,10\n")
    (tmp_path / "b.csv").write_text(empty)
    assert "has no records" in again(anti, a="1,1\n2,2\n").outcome.problem
    quick_cli("check", "job.toml").assert_error(4, "has no records")
    (tmp_path / "b.csv").write_text("k,p\n1,10\n3,30\n")
    assert again(anti).numbers() == [2]


@pytest.mark.parametrize("memory", ["1G", "2K"])
@pytest.mark.parametrize(
    ("operation", "options"),
    [
        ("group", {"every": 4, "lateness": 9, "columns": ["sum(a)", "countDistinct(b)", "first(a)", "max(b)"]}),
        ("dedupe", {"within": 3, "lateness": 40}),
    ],
)
def test_keyed_state_goes_on_from_any_point(operation, options, memory):
    def record(random, name, n):
        return {"k": f"{name}{random.randrange(12)}", "t": n // 3, "a": n, "b": n % 4}

    for seed in range(2):
        check(busy(operation, {"key": "k", "time": "t", **options}, record, memory), seed)
