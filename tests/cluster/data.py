"""Files that are hard to cut: line breaks in quotes, one very common key, null keys, and keys that tie."""

import csv
import json
import random

NOTES = ["plain", "two\nlines", 'say "hi"', "ends in a break\n", '\n7,"looks like",1\n8,a record,2\n', "cr\r\nlf", ""]


def records(seed, count=4000, *, unique=False):
    chance = random.Random(seed)
    if unique:
        keys = [None, "007", "x", *map(str, chance.sample(range(count * 5 // 4), count))]
    else:
        spelt = [chance.choice(["{}", "{}", "00{}", "{}.0"]).format(chance.randrange(900)) for _ in range(count)]
        keys = [chance.choice([key, key, key, None, "450" if seed % 2 else key]) for key in spelt]
    chance.shuffle(keys)
    return [{"id": key, "note": chance.choice(NOTES), "n": chance.randrange(3)} for key in keys]


def in_order(rows):
    return sorted(rows, key=lambda row: float(row["id"] or "-inf"))


def write_csv(path, rows, **dialect):
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), **{"lineterminator": "\n"} | dialect)
        writer.writeheader()
        writer.writerows(rows)


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def numbered(count, changes=None):
    """Ascending ids, each record on two lines. `changes` replaces some records by their index."""
    lines = (f'{n},"note\nnumber {n:020}"\n' for n in range(count))
    return "id,note\n" + "".join((changes or {}).get(n, line) for n, line in enumerate(lines))
