"""Drawing a job that mixes everything: formats, notations, late fields, bad lines, every operation and every output.

Every input and step has the fields `id`, `at`, `price` and `name`, so that any step can read any other.
"""

import sqlite3
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
from hypothesis import strategies as st

FIELDS = ["id", "at", "price", "name"]
_STORED = pa.schema(
    {"id": pa.int64(), "at": pa.timestamp("us"), "price": pa.decimal128(9, 2), "name": pa.string()}.items()
)
_PRICES = [None, *map(Decimal, ["2.00", "2.50", "10.25", "1250.00", "-3.75"])]
_PAIRED = ["id=in_a.id", "at=in_a.at", "price=in_b.price", "name=in_a.name"]
_PASSES = [{"key": "id"}, {"key": "name", "sum": "b", "tolerance": "50%"}, {"within": "2d", "tolerance": "any"}]
_MATCHED = ["id=nvl(id, id_b)", "at=nvl(at, at_b)", "price=difference", "name=flag"]
_ONE_INPUT = [
    {"operation": "sort", "key": "price,id"},
    {"operation": "sort", "key": "at:desc"},
    {"operation": "sort", "key": "id", "newest": "at"},
    {"operation": "merge", "key": "at", "window": 100},
    {"operation": "dedupe", "key": "name", "time": "at", "within": "20h"},
    {"operation": "group", "key": "id", "time": "at", "columns": ["last(*)"]},
]
_TWO_INPUTS = [
    {"operation": "merge", "strategy": "left-to-right"},
    {"operation": "merge", "strategy": "round-robin"},
    {"operation": "sort", "key": "price", "duplicates": "first"},
    {"operation": "sort", "key": "at"},
    {"operation": "diff", "key": "id", "duplicates": "first", "only": ["new", "changed"], "allow_empty": True},
    {"operation": "diff", "key": "name", "duplicates": "pair", "compare": ["price"], "allow_empty": True},
    {"operation": "diff", "compare": ["name", "price"], "allow_empty": True},
    {"operation": "match", "amount": "price", "time": "at", "passes": _PASSES, "columns": _MATCHED},
    {"operation": "join", "key": "id", "how": "left", "columns": _PAIRED},
    {"operation": "join", "key": "price", "how": "semi"},
    {"operation": "join", "key": "id", "lookup": True, "columns": _PAIRED},
    {"operation": "join", "key": "name", "time": "at", "asof": True, "how": "left", "columns": _PAIRED},
    {"operation": "join", "key": "name", "time": "at", "within": "30h", "columns": _PAIRED},
    {"operation": "join", "key": "name", "time": "at", "asof": True, "direction": "nearest", "columns": _PAIRED},
    {"operation": "dedupe", "key": "price"},
    {"operation": "dedupe"},
    {"operation": "group", "key": "name", "time": "at", "every": "1d", "columns": ["id=count()", "price=sum(price)"]},
    {"operation": "group", "key": "price", "columns": ["id=countDistinct(id)", "at=max(at)", "name=first(name)"]},
]
_SELECTIONS = [
    *[{}] * 4,
    {"where": "price > 2"},
    {"where": "at < '2024-03-16'"},
    {"columns": ["*", "spare=id"], "drop": "spare"},
    {"columns": ["id", "at", "price=nvl(price, 0)", "name"]},
    {"columns": ["id", "at", "price=iif(id > 3, price, price * 2)", "name=upper(name)"]},
    {"columns": ["*", "price=iif(id > 6, price * 1.0, price * 1)"]},
    {"columns": ["*", "price=greatest(price, id)"], "where": "name not like 'c%' or id between 2 and 5"},
]


@dataclass(frozen=True)
class Input:
    name: str
    kind: str
    records: list
    bad_line: int | None
    late_field: int | None  # the first record that has it

    def options(self, *, declared):
        path = {"german": "csv", "table": "db"}.get(self.kind, self.kind)
        options = {"name": self.name, "path": f"{self.name}.{path}"}
        if self.kind == "table":
            options = {"name": self.name, "connector": "sql", "url": options["path"], "table": "t"}
        types = {"id": "int", "at": "datetime", "price": "decimal", "name": "text"}
        if self.kind == "german":
            types |= {"at": "datetime(%d.%m.%Y %H:%M)", "price": "decimal(,)"}
        return options | ({"types": types} if declared and self.kind != "parquet" else {})

    def write(self, folder):
        options = self.options(declared=False)
        path = folder / options.get("path", options.get("url"))
        if self.kind == "parquet":
            pq.write_table(pa.Table.from_pylist(self.records, _STORED), path)
        elif self.kind == "table":
            with closing(sqlite3.connect(path)) as database, database:
                database.execute("create table t (id integer, at text, price decimal(9, 2), name text)")
                database.executemany("insert into t values (?, ?, ?, ?)", map(self._cells, self.records))
        else:
            lines = [self._line(index, record) for index, record in enumerate(self.records)]
            if self.bad_line is not None:
                lines.insert(1 + self.bad_line, "{,;" * 6)
            header = {"csv": [",".join(FIELDS)], "german": [";".join(FIELDS)]}.get(self.kind, [])
            path.write_text("".join(f"{line}\n" for line in header + lines))

    def _cells(self, record):
        at, price = record["at"].isoformat(), None if record["price"] is None else str(record["price"])
        if self.kind == "german":
            at = f"{record['at']:%d.%m.%Y %H:%M}"
            price = price and f"{record['price']:,}".translate(str.maketrans(",.", ".,"))
        return str(record["id"]), at, price, record["name"]

    def _line(self, index, record):
        id, at, price, name = cells = self._cells(record)
        if self.kind != "jsonl":
            return (";" if self.kind == "german" else ",").join(cell or "" for cell in cells)
        note = ',"note":"n"' if self.late_field is not None and index >= self.late_field else ""
        return f'{{"id":{id},"at":"{at}","price":{price or "null"},"name":"{name}"{note}}}'


@dataclass(frozen=True)
class Mixture:
    inputs: list
    steps: list
    outputs: list
    declared: bool  # every input stores or declares its types
    sample_size: int

    @property
    def job(self):
        inputs = [input.options(declared=self.declared) for input in self.inputs]
        return {
            "rejects": "rejects",
            "max_rejects": 999,
            "inputs": inputs,
            "steps": self.steps,
            "outputs": self.outputs,
        }

    def with_a_word(self):
        """The first input is CSV, and one of its prices is no number. A key rejects that, and an expression fails."""
        first, *others = self.inputs
        records = [each | {"price": "word" if at == 1 else Decimal(at)} for at, each in enumerate(first.records)]
        return replace(self, inputs=[replace(first, kind="csv", records=records), *others], sample_size=1000)

    def cut_down_to(self, output):
        needed = {output["input"].partition(".")[0]}
        for step in reversed(self.steps):
            needed |= {name.partition(".")[0] for name in step["inputs"] if step["name"] in needed}
        inputs, steps = [e for e in self.inputs if e.name in needed], [e for e in self.steps if e["name"] in needed]
        if not steps:  # a job needs one
            steps, output = [{"operation": "merge"}], output | {"input": "merge"}
        read = {output["input"], *(name for step in steps for name in step.get("inputs", ()))}
        parts = [f"{step['name']}.{part}" for step in steps for part in range(step.get("parts", 0))]
        others = [{"input": part, "path": f"{part}.jsonl"} for part in parts if part not in read]  # each must be read
        return replace(self, inputs=inputs, steps=steps, outputs=[output, *others])


@st.composite
def _inputs(draw, name):
    records = [
        {
            "id": id,
            "at": datetime(2024, 3, 13) + timedelta(hours=draw(st.integers(0, 120))),
            "price": draw(st.sampled_from(_PRICES)),
            "name": draw(st.sampled_from(["ana", "bo", "cy"])),
        }
        for id in draw(st.lists(st.integers(1, 12), min_size=3, max_size=10))
    ]
    kind, place = draw(st.sampled_from(["csv", "german", "jsonl", "parquet", "table"])), st.integers(1, len(records))
    return Input(name, kind, records, draw(st.none() | place), draw(st.none() | place))


@st.composite
def mixtures(draw, *, declared=None, formats=("csv", "jsonl", "parquet", "db")):
    inputs, steps = [draw(_inputs(name)) for name in "abc"[: draw(st.integers(2, 3))]], []
    names = [input.name for input in inputs]
    unread = list(names)
    for name in ("s0", "s1", "s2", "s3")[: draw(st.integers(1, 4))]:
        options = draw(st.sampled_from([*_TWO_INPUTS, *_ONE_INPUT, {"operation": "split", "parts": 2}]))
        first = draw(st.sampled_from(names[::-1]))
        reads = [first, draw(st.sampled_from([each for each in names if each != first]))][
            : 1 + (options in _TWO_INPUTS)
        ]
        flag = {"flag_field": f"flag_{name}"} if options["operation"] == "diff" else {}
        selection = {} if options["operation"] in ("join", "group", "match") else draw(st.sampled_from(_SELECTIONS))
        steps.append({"name": name, "inputs": reads, **options, **flag, **selection})
        made = [f"{name}.0", f"{name}.1"] if options["operation"] == "split" else [name]
        names, unread = names + made, [each for each in unread if each not in reads] + made
    outputs = []
    for number, name in enumerate([*unread, draw(st.sampled_from(names))]):
        path = f"out{number}.{draw(st.sampled_from(formats))}"
        place = {"connector": "sql", "url": path, "table": "t"} if path.endswith(".db") else {"path": path}
        if "url" in place and draw(st.booleans()):
            place |= {"write": "sync", "key": "id", "newest": "at"}
        outputs.append({**place, "input": name, **draw(st.sampled_from(_SELECTIONS))})
    declared = draw(st.booleans()) if declared is None else declared
    return Mixture(inputs, steps, outputs, declared, draw(st.sampled_from([2, 3, 1000])))


def content(folder, output):
    """All that a reader of the output can see."""
    path = folder / output.get("path", output.get("url"))
    if path.suffix == ".parquet":
        return (table := pq.read_table(path)).schema.remove_metadata(), table.to_pylist()
    if path.suffix != ".db":
        return path.read_text()
    with closing(sqlite3.connect(path)) as database:
        return [database.execute(query).fetchall() for query in ("pragma table_info(t)", "select * from t")]


def values(folder, output):
    """Of a Parquet output, whatever the types of its columns."""
    return [{name: value for name, value in each.items() if value is not None} for each in content(folder, output)[1]]
