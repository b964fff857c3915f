"""The diff, against a dict."""

from collections import Counter, defaultdict
from itertools import zip_longest

import pytest
from hypothesis import given
from hypothesis import strategies as st

import streammerge as sm
from streammerge.options.changes import FLAGS
from tests.inputs import blocks, staged, supplies_of
from tests.operations.keyed import collected, keys, memories, tables

_KEPT = {"first": slice(1), "last": slice(-1, None), "pair": slice(None), "error": slice(None)}


def identical_first(old, new):
    others = []
    for record in new:
        if twin := next((each for each in old if each["v"] == record["v"]), None):
            old.remove(twin)
            yield twin, record
        else:
            others.append(record)
    yield from zip_longest(old, others)


def by_dict(key, old, new, duplicates, promised):
    groups = defaultdict(lambda: ([], []))
    for side, records in enumerate((old, new)):
        for record in records:
            groups[key.match_order(record, promised=promised)][side].append(record)
    for _, sides in sorted(groups.items()):
        for before, after in identical_first(*(records[_KEPT[duplicates]] for records in sides)):
            if not (before and after):
                yield (after or before)["n"], None, "new" if after else "deleted"
            elif before["v"] == after["v"]:
                yield after["n"], None, "identical"
            else:
                yield after["n"], {"v": {"from": before["v"], "to": after["v"]}}, "changed"


@pytest.mark.parametrize("promised", [False, True], ids=["any order", "sorted"])
@pytest.mark.parametrize("duplicates", _KEPT)
@given(st.data(), keys, memories, blocks, st.just(FLAGS) | st.lists(st.sampled_from(FLAGS), min_size=1))
def test_it_gives_what_a_dict_gives(duplicates, promised, data, key, memory, block, only):
    def table(first):
        records = data.draw(tables(key, "n", in_order=promised, first=first))
        return [record | {"v": data.draw(st.sampled_from(["x", "y", None]))} for record in records]

    old, new = table(0), table(100)
    repeated = any(len(set(map(key.match_order, records))) < len(records) for records in (old, new))
    options = {"duplicates": duplicates, "sorted": promised, "memory": memory, "only": only, "allow_empty": True}
    with staged(data.draw(supplies_of([old, new], key.kinds, (*key.names, "n", "v"))), block) as sources:
        stream = sm.diff(*sources, key=key.spec, ignore="n", changes="changes", **options)
        if repeated and duplicates == "error":
            with pytest.raises(sm.DataError, match="is repeated; it is first at"):
                collected(stream)
            return
        records = [(record["n"], record["changes"], record["flag"]) for record in collected(stream)]
    assert records == [each for each in by_dict(key, old, new, duplicates, promised) if each[2] in only]


@given(st.data(), memories, blocks)
def test_without_a_key_each_record_counts_as_often_as_it_occurs(data, memory, block):
    values = st.fixed_dictionaries(
        {"a": st.sampled_from([1, 2, None]), "b": st.sampled_from(["x", "y", None]), "n": st.integers(0, 9)}
    )
    old, new = (data.draw(st.lists(values, max_size=12)) for _ in range(2))
    with staged(data.draw(supplies_of([old, new], fields=("a", "b", "n"))), block) as sources:
        records = collected(sm.diff(*sources, ignore="n", memory=memory, allow_empty=True))
    before, after = (Counter((each["a"], each["b"]) for each in side) for side in (old, new))
    for flag, expected in (("new", after - before), ("deleted", before - after), ("identical", before & after)):
        found = ((each.get("a"), each.get("b")) for each in records if each["flag"] == flag)
        assert Counter((a and int(a), b) for a, b in found) == expected
    assert len(records) == (before | after).total()


@pytest.mark.parametrize(("duplicates", "flags"), [("pair", (600, 0, 600)), ("first", (1, 0, 3)), ("last", (1, 2, 1))])
def test_a_tie_too_large_for_memory(tmp_path, duplicates, flags):
    def source(name, spellings, count):
        lines = (f"{key},{n:0200}\n" for n in range(count) for key in spellings)
        (tmp_path / name).write_text("k,v\n" + "".join(lines) + "8,end\n" * (duplicates != "pair"))
        return sm.read(tmp_path / name)

    old, new = source("old.csv", ["07", "7"], 300), source("new.csv", ["007", "7", "07"], 400)
    small, ample = (
        collected(sm.diff(old, new, key="k", sorted=True, duplicates=duplicates, memory=memory))
        for memory in ("64K", "1G")
    )
    counts = Counter(record["flag"] for record in small)
    assert (counts["new"], counts["changed"], counts["identical"]) == flags
    assert small == ample
