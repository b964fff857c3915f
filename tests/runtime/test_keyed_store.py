"""The keyed store against a dict, in any room, and through a snapshot at any point."""

import asyncio
from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streammerge.kernel.texts import Texts
from streammerge.records.keys.array_keys import ArrayKeys
from streammerge.records.keys.entries import Groups, entries, keys_in, state_in
from streammerge.records.keys.keys import ListKeys
from streammerge.runtime.keyed import store as module
from streammerge.runtime.keyed.filter import KeyFilter
from streammerge.runtime.keyed.store import KeyedStore
from streammerge.runtime.options import RunOptions
from streammerge.runtime.run import Run
from streammerge.runtime.state import saved_records

FORMS = st.sampled_from(
    [
        ListKeys,
        lambda keys: ArrayKeys(np.array(keys, np.int64)),
        lambda keys: ArrayKeys(Texts.of(f"{key:03}" for key in keys)),
        lambda keys: ArrayKeys(some.widened()) if len(some := ArrayKeys(np.array(keys, np.int64))) % 2 else some,
    ]
)
ADDITIONS = st.lists(st.lists(st.integers(0, 150), min_size=1, max_size=12), min_size=10, max_size=60)
ROOMS = st.sampled_from([1, 2000, 8000, 1 << 30])


def again(run, store, *arguments):
    new = KeyedStore(run, *arguments)
    new.restore(store.snapshot())
    return new


@given(FORMS, ADDITIONS, ROOMS)
def test_a_look_up_gives_the_newest_entry(monkeypatch, form, additions, room):
    async def check():
        async with Run(RunOptions()) as run:
            store, model = KeyedStore(run, room), {}
            for number, keys in enumerate(additions):
                places, found = store.look_up(form(keys))
                values = state_in(found)["value"].tolist() if found else []
                assert dict(zip(places.tolist(), values, strict=True)) == {
                    place: model[key] for place, key in enumerate(keys) if key in model
                }
                store.add(entries(form(keys), {"value": np.array([number * 10 ** (number % 30)] * len(keys), object)}))
                model |= dict.fromkeys(keys, number * 10 ** (number % 30))
                await store.tidy()
                store = store if number % 7 else again(run, store, room)

    monkeypatch.setattr(module, "_PIECE", 200)
    asyncio.run(check())


def summed(some):
    groups = Groups.of(keys_in(some))
    state = {"key": state_in(some)["key"][groups.firsts], "sum": np.bincount(groups.numbers, state_in(some)["sum"])}
    return entries(keys_in(some).take(groups.firsts), state)


@given(FORMS, ADDITIONS, ROOMS)
def test_the_front_gives_each_key_once_and_in_order(monkeypatch, form, additions, room):
    async def check():
        async with Run(RunOptions()) as run:
            store, model, bound = KeyedStore(run, room, summed), Counter(), 0
            for number, keys in enumerate(additions, 1):
                keys = [key + bound for key in keys]
                store.add(entries(form(keys), {"key": np.array(keys), "sum": np.ones(len(keys))}))
                model.update(keys)
                await store.tidy()
                if number % 9 == 0 or number == len(additions):
                    bound, taken = bound + 40 if number < len(additions) else 999, []
                    while front := await store.front(form([bound]).at(0)):
                        taken += zip(*(each.tolist() for each in state_in(front.entries).values()), strict=True)
                        store.drop(front)
                        store = again(run, store, room, summed)
                    assert taken == [(key, model.pop(key)) for key in sorted(model) if key < bound]
            assert not (len(store) or run.spool.size)

    monkeypatch.setattr(module, "_PIECE", 200)
    asyncio.run(check())


async def test_checkpoints_write_each_entry_only_a_few_times():
    async with Run(RunOptions()) as run:
        store, written = KeyedStore(run, 200_000), {}
        for start in range(0, 50_000, 100):
            store.add(entries(ArrayKeys(np.arange(start, start + 100)), {}))
            await store.tidy()
            written |= {id(each): each for each in saved_records(store.snapshot())}
        assert sum(each.count if hasattr(each, "count") else len(each) for each in written.values()) < 8 * 50_000


def test_the_filter_passes_what_it_has_and_few_others():
    own, others = (ArrayKeys(np.arange(start, start + 50_000)).hashes() for start in (0, 50_000))
    (known := KeyFilter(100_000)).add(own)
    assert len(known.passing(own)) == len(own)
    assert len(known.passing(others)) < 150
