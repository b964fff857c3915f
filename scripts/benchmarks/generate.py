"""Make one set of data: python -m benchmarks.generate KIND COUNT FOLDER.

Every field is a function of the record's id. `id`, `ts` and `user` are unique and rise together, so the same
files are in order by an integer, a timestamp and a text key, and no tie leaves a peer's order open.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.fields import FIELDS, OTHER_FIELDS

CITIES = ["Oslo", "Lisbon", "Nairobi", "Montreal", "Osaka", "Valparaiso", "Perth", "Krakow"]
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


def write(path: Path, ids: Any, header: tuple[str, ...] = FIELDS, **variant: bool) -> None:
    with path.open("wb") as file:
        if path.suffix == ".csv":
            file.write(",".join(header).encode() + b"\n")
        for start in range(0, len(ids), CHUNK):
            cells = columns(ids[start : start + CHUNK], **variant)
            lines = json_lines(cells) if path.suffix == ".jsonl" else joined(joined(*cells, by=","), "\n")
            file.write(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])


def dealt(folder: Path, ids: Any, parts: int = 4, suffix: str = "csv", *, quoted: bool = False) -> None:
    hands = noise(ids, 10, parts)
    for part in range(parts):
        write(folder / f"{part}.{suffix}", ids[hands == part], quoted=quoted)


def snapshots(folder: Path, ids: Any, *, shuffled: bool = False) -> None:
    """Of new.csv, 5% is changed and 2% new, and 2% of old.csv is deleted. other.csv has 90% of old.csv's ids."""
    ids = np.arange(1, round(len(ids) / 0.98) + 1)
    fate = noise(ids, 11, 100)
    order: Any = np.random.default_rng(0).permutation if shuffled else np.asarray
    old = ids[fate >= 2]
    write(folder / "old.csv", order(old))
    write(folder / "new.csv", order(ids[fate < 98]), changed=True)
    write(folder / "other.csv", order(old[noise(old, 12, 10) > 0]), ("id", *OTHER_FIELDS))


def one_key(folder: Path, ids: Any) -> None:
    write(folder / "old.csv", np.ones_like(ids))
    write(folder / "other.csv", np.ones_like(ids), ("id", *OTHER_FIELDS))


KINDS: dict[str, Callable[[Path, Any], None]] = {
    "csv": dealt,
    "jsonl": partial(dealt, suffix="jsonl"),
    "quoted": partial(dealt, quoted=True),
    "headless-csv": partial(dealt, suffix="txt"),
    "headless-quoted": partial(dealt, suffix="txt", quoted=True),
    "many": partial(dealt, parts=256),
    "sorted": snapshots,
    "shuffled": partial(snapshots, shuffled=True),
    "one-key": one_key,
}

if __name__ == "__main__":
    KINDS[sys.argv[1]](Path(sys.argv[3]), np.arange(1, int(sys.argv[2]) + 1))
