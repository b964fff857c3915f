"""Make one set of data: python -m benchmarks.generate KIND COUNT FOLDER.

Every field is a function of the record's id. `id`, `ts` and `user` are unique and rise together, so the same
files are in order by an integer, a timestamp and a text key, and no tie leaves a peer's order open.
"""

import json
import sqlite3
import subprocess
import sys
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from benchmarks.fields import FIELDS, other_fields

CITIES = ["Oslo", "Lisbon", "Nairobi", "Montreal", "Osaka", "Valparaiso", "Perth", "Krakow"]
ACCENTED_CITIES = ["Tromsø", "Évora", "Nairobi", "Montréal", "Ōsaka", "Valparaíso", "Perth", "Kraków"]
WORDS = ["fast", "late", "gift", "bulk", "spare", "boxed", "fragile", "return", "paid", "urgent", "red", "small"]
CHUNK = 500_000


def noise(ids: Any, salt: int, below: int) -> Any:
    mixed = (ids.astype(np.uint64) + np.uint64(salt << 40)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)
    return ((mixed >> np.uint64(33)) % np.uint64(below)).astype(np.int64)


def text(values: Any) -> Any:
    return pa.array(values).cast(pa.string())


def joined(*parts: Any, by: str = "") -> Any:
    return pc.binary_join_element_wise(*parts, by)


def columns(ids: Any, *, quoted: bool = False, changed: bool = False) -> list[Any]:
    cents = noise(ids, 1, 50_000) + (changed & (noise(ids, 2, 100) < 5))
    first, *others = (pa.array(WORDS).take(noise(ids, salt, len(WORDS))) for salt in (3, 4, 5))
    note = joined(first, *others, by=" ")
    if quoted:
        note = pc.if_else(noise(ids, 6, 10) == 0, joined('"', first, ", ", joined(*others, by=" "), '"'), note)
    return [
        text(ids),
        pc.replace_substring(text((ids + 1_700_000_000).astype("datetime64[s]")), " ", "T"),
        joined("u", pc.ascii_lpad(text(ids), 9, "0")),
        pa.array(CITIES).take(noise(ids, 7, len(CITIES))),
        text(noise(ids, 8, 99) + 1),
        joined(text(cents // 100), pc.ascii_lpad(text(cents % 100), 2, "0"), by="."),
        text(noise(ids, 9, 2) == 0),
        note,
    ]


def json_lines(cells: list[Any]) -> Any:
    marks = ['"' * (name in ("ts", "user", "city", "note")) for name in FIELDS]
    members = (joined(f'"{name}":{mark}', cell, mark) for name, mark, cell in zip(FIELDS, marks, cells, strict=True))
    return joined("{", joined(*members, by=","), "}\n")


def write(path: Path, ids: Any, header: tuple[str, ...] = FIELDS, as_exported: bool = False, **variant: bool) -> None:
    end = "\r\n" if as_exported else "\n"
    with path.open("wb") as file:
        if path.suffix == ".csv":
            file.write((",".join(header) + end).encode())
        for start in range(0, len(ids), CHUNK):
            cells = columns(some := ids[start : start + CHUNK], **variant)
            cells = exported(some, cells) if as_exported else cells
            lines = json_lines(cells) if path.suffix == ".jsonl" else joined(joined(*cells, by=","), end)
            file.write(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])


def dealt(folder: Path, ids: Any, parts: int = 4, suffix: str = "csv", *, quoted: bool = False) -> None:
    hands = noise(ids, 10, parts)
    for part in range(parts):
        write(folder / f"{part}.{suffix}", ids[hands == part], quoted=quoted)


def snapshots(folder: Path, ids: Any, *, shuffled: bool = False, as_exported: bool = False) -> None:
    """Of new.csv, 5% is changed and 2% new, and 2% of old.csv is deleted. other.csv has 90% of old.csv's ids."""
    ids = np.arange(1, round(len(ids) / 0.98) + 1)
    fate = noise(ids, 11, 100)
    order: Any = np.random.default_rng(0).permutation if shuffled else np.asarray
    old = ids[fate >= 2]
    key = "user" if as_exported else "id"
    write(folder / "old.csv", order(old), FIELDS, as_exported)
    write(folder / "new.csv", order(ids[fate < 98]), FIELDS, as_exported, changed=True)
    write(folder / "other.csv", order(old[noise(old, 12, 10) > 0]), other_fields(key), as_exported)


def one_key(folder: Path, ids: Any) -> None:
    write(folder / "old.csv", np.ones_like(ids))
    write(folder / "other.csv", np.ones_like(ids), other_fields("id"))


def untidy(folder: Path, ids: Any) -> None:
    """As `snapshots`, shuffled. The key is text and is the third field, and there are accents, quotes and CRLF."""
    snapshots(folder, ids, shuffled=True, as_exported=True)


def exported(ids: Any, cells: list[Any]) -> list[Any]:
    """Every note is quoted, as many programs do, and a tenth need it."""
    city = pa.array(ACCENTED_CITIES).take(noise(ids, 7, len(CITIES)))
    scrambled = pc.ascii_lpad(text(ids * 2_654_435_761 % 10**10), 10, "0")
    code = joined(pa.array(["DE", "FR", "CÔ", "NO"]).take(noise(ids, 13, 4)), scrambled, by="-")
    note = pc.if_else(
        noise(ids, 6, 10) == 0, pc.replace_substring(cells[-1], " ", ', ""', max_replacements=1), cells[-1]
    )
    return [*cells[:2], code, city, *cells[4:-1], joined('"', note, '"')]


def many_small(folder: Path, ids: Any) -> None:
    hands = noise(ids, 10, 5000)
    order, bounds = np.argsort(hands, kind="stable"), np.cumsum([0, *np.bincount(hands, minlength=5000)])
    lines = joined(joined(*columns(ids[order]), by=","), "\n")
    for part in range(5000):
        own = lines[bounds[part] : bounds[part + 1]].to_pylist()
        (folder / f"{part}.csv").write_text("".join([",".join(FIELDS), "\n", *own]))


def long_records(folder: Path, ids: Any) -> None:
    """Each has 3 MB, and a tenth have changed."""
    for name, order in (("old", ids), ("new", ids[::-1])):
        with (folder / f"{name}.csv").open("w") as file:
            file.write("id,text\n")
            file.writelines(f"{id},{'lorem ipsum ' * 250_000}{name * (id % 10 == 0)}\n" for id in order.tolist())


def new_names(folder: Path, ids: Any) -> None:
    """Each record has a field of its own, and in a tenth its value has changed."""
    for name, step in (("old", 0), ("new", 1)):
        lines = (f'{{"id":{id},"f{id}":{id % 7 + step * (id % 10 == 0)}}}\n' for id in ids.tolist())
        (folder / f"{name}.jsonl").write_text("".join(lines))


def wide(folder: Path, ids: Any) -> None:
    """2,000 fields, as CSV and as JSON. In each record one has changed."""
    names = ["id", *(f"field_{number}" for number in range(1, 2000))]
    with (folder / "old.csv").open("w") as old, (folder / "new.jsonl").open("w") as new:
        old.write(",".join(names) + "\n")
        for id in ids.tolist():
            values = [id, *noise(np.arange(1999) + 2000 * id, 14, 100_000).tolist()]
            old.write(",".join(map(str, values)) + "\n")
            values[id % 1999 + 1] += 1
            new.write(json.dumps(dict(zip(names, values, strict=True))) + "\n")


def table(path: Path, **columns: Any) -> None:
    lines = joined(joined(*map(text, columns.values()), by=","), "\n")
    path.write_text(",".join(columns) + "\n" + "".join(lines.to_pylist()))


def payments(folder: Path, ids: Any) -> None:
    """Shuffled. Those of one amount are an hour apart, and each is booked within 20 minutes of that."""
    for name, salt, reach in (("bank", 0, 1), ("books", 1, 1200)):
        own = np.random.default_rng(salt).permutation(ids)
        seconds = 1_704_067_200 + own // 100 * 3600 + noise(own, 1, 600) + noise(own, 2, 2 * reach) - reach
        times = pc.replace_substring(text(seconds.astype("datetime64[s]")), " ", "T")
        words = pa.array(WORDS).take(noise(own, salt, len(WORDS)))
        table(folder / f"{name}.csv", id=own, at=times, amount=joined(text(own % 100), ".99"), note=words)


def shops(folder: Path, ids: Any) -> None:
    """Two databases with a table of 100 rows for each id. In each table one row has changed."""
    for name, step in (("old", 0), ("new", 1)):
        with closing(sqlite3.connect(folder / f"{name}.db")) as database, database:
            for id in ids.tolist():
                database.execute(f"CREATE TABLE t{id} (id INTEGER PRIMARY KEY, city TEXT, qty INTEGER)")
                rows = [(n, CITIES[n % len(CITIES)], n + step * (n == id % 100)) for n in range(100)]
                database.executemany(f"INSERT INTO t{id} VALUES (?, ?, ?)", rows)


def flights(folder: Path, ids: Any) -> None:
    """With their planes, airlines and airports. They are in time order over one year, and two fifths are late."""

    def codes(prefix: str, numbers: Any) -> Any:
        return joined(prefix, text(numbers))

    times = (1_704_067_200 + (ids - 1) * 365 * 86_400 // len(ids)).astype("datetime64[s]")
    table(
        folder / "flights.csv",
        id=ids,
        time=pc.replace_substring(text(times), " ", "T"),
        month=times.astype("datetime64[M]").astype(np.int64) % 12 + 1,
        airline=codes("L", noise(ids, 1, 16)),
        plane=codes("N", noise(ids, 2, 4000)),
        airport=codes("P", noise(ids, 3, 100)),
        delay=noise(ids, 4, 100) - 59,
        distance=noise(ids, 5, 3000),
    )
    for name, prefix, count in (("airline", "L", 16), ("plane", "N", 4000), ("airport", "P", 100)):
        numbers, words = np.arange(count), pa.array(WORDS)
        own = {f"{name}_name": joined(words.take(noise(numbers, 6, len(WORDS))), text(numbers), by=" ")}
        table(
            folder / f"{name}s.csv",
            **{name: codes(prefix, numbers)},
            **own,
            **{f"{name}_year": 1950 + noise(numbers, 7, 70)},
        )


def ticks(folder: Path, ids: Any) -> None:
    """Trades and quotes of 500 symbols, each in time order."""
    for name, salt, odd in (("trades", 1, 1), ("quotes", 5, 0)):
        times = (1_704_067_200_000 + 20 * ids + 2 * noise(ids, salt, 9) + odd).astype("datetime64[ms]")
        cents = noise(ids, salt + 2, 50_000)
        values = {"price": joined(text(cents // 100), text(cents % 90 + 10), by="."), "size": noise(ids, salt + 3, 999)}
        table(
            folder / f"{name}.csv",
            symbol=joined("S", text(noise(ids, salt + 1, 500))),
            **{f"{name[:-1]}_time": pc.replace_substring(text(times), " ", "T")},
            **{f"{name[:-1]}_{field}": column for field, column in values.items()},
        )


def orders(folder: Path, ids: Any) -> None:
    """One a millisecond. Nine tenths are paid, each within 100 seconds."""
    paid = ids[noise(ids, 1, 10) > 0]
    delayed = paid + noise(paid, 2, 100_000)
    by_time = np.argsort(delayed, kind="stable")
    for name, own, times in (("orders", ids, ids), ("payments", paid[by_time], delayed[by_time])):
        spelt = pc.replace_substring(text((1_704_067_200_000 + times).astype("datetime64[ms]")), " ", "T")
        table(
            folder / f"{name}.csv", order=joined("o", text(own)), time=spelt, **{f"{name}_sum": noise(own, 3, 50_000)}
        )


def counted(folder: Path, ids: Any) -> None:
    """Each user has three events, and a tenth have the first two the wrong way round."""
    users, numbers = (ids - 1) % (len(ids) // 3 or 1), (ids - 1) // (len(ids) // 3 or 1)
    swapped = (noise(users, 1, 10) == 0) & (numbers < 2)
    table(folder / "0.csv", user=joined("u", text(users)), n=numbers ^ swapped, value=noise(ids, 2, 50_000))


def keys(folder: Path, ids: Any) -> None:
    """A record for each user, in no order of theirs, and then later ones for a hundredth of them."""
    users = np.random.default_rng(1).permutation(ids)
    table(folder / "all.csv", user=joined("u", text(users)), n=0 * ids, time=ids, value=noise(ids, 2, 50_000))
    table(folder / "some.csv", user=joined("u", text(ids[::100])), time=len(ids) + ids[::100])


def tpch(folder: Path, ids: Any) -> None:
    """TPC-H's lineitem and orders, in Parquet and CSV. `new` is lineitem shuffled, with 5% changed and 2% deleted."""
    scale, generator = len(ids) / 6_000_000, Path(sys.executable).with_name("tpchgen-cli")
    for format in ("parquet", "csv"):
        command = [generator, format, f"--scale-factor={scale}", "--tables=lineitem,orders", f"--output-dir={folder}"]
        subprocess.run(command, check=True)
    old = parquet.read_table(folder / "lineitem.parquet")
    old = old.cast(
        pa.schema(each.with_type(pa.string()) if each.type == "string_view" else each for each in old.schema)
    )
    fate = noise(np.arange(len(old)), 11, 100)
    order = np.random.default_rng(0).permutation(np.flatnonzero(fate < 98))
    place = old.schema.get_field_index("l_partkey")
    new = old.set_column(place, "l_partkey", pc.add(old["l_partkey"], pa.array((fate < 5).astype(np.int64)))).take(
        order
    )
    parquet.write_table(new, folder / "new.parquet", row_group_size=128 << 10)
    with open(folder / "lineitem.csv", "rb") as file:
        header, *lines = file
    for index in np.flatnonzero(fate < 5).tolist():
        key, part, rest = lines[index].split(b",", 2)
        lines[index] = b"%b,%d,%b" % (key, int(part) + 1, rest)
    with open(folder / "new.csv", "wb") as file:
        file.writelines([header, *map(lines.__getitem__, order.tolist())])
    subprocess.run(["gzip", "--keep", "-1", folder / "lineitem.csv", folder / "new.csv"], check=True)


def narrow(folder: Path, ids: Any) -> None:
    """The shuffled old snapshot, and a table of two fields that has 90% of its ids."""
    shuffle = np.random.default_rng(0).permutation
    write(folder / "old.csv", shuffle(ids))
    known = shuffle(ids[noise(ids, 12, 10) > 0])
    table(folder / "other.csv", id=known, segment=joined("s", text(noise(known, 3, 50))))


KINDS: dict[str, Callable[[Path, Any], None]] = {
    "csv": dealt,
    "jsonl": partial(dealt, suffix="jsonl"),
    "quoted": partial(dealt, quoted=True),
    "headless-csv": partial(dealt, suffix="txt"),
    "headless-quoted": partial(dealt, suffix="txt", quoted=True),
    "many": partial(dealt, parts=256),
    "sorted": snapshots,
    "shuffled": partial(snapshots, shuffled=True),
    "untidy": untidy,
    "one": partial(dealt, parts=1),
    "one-jsonl": partial(dealt, parts=1, suffix="jsonl"),
    "one-key": one_key,
    "many-small": many_small,
    "long-records": long_records,
    "new-names": new_names,
    "wide": wide,
    "flights": flights,
    "ticks": ticks,
    "orders": orders,
    "counted": counted,
    "keys": keys,
    "narrow": narrow,
    "payments": payments,
    "shops": shops,
    "tpch": tpch,
}

if __name__ == "__main__":
    KINDS[sys.argv[1]](Path(sys.argv[3]), np.arange(1, int(sys.argv[2]) + 1))
