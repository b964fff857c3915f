"""Drawing a job from the descriptors, with the events that its inputs go through."""

import json
from dataclasses import dataclass

from hypothesis import strategies as st

from streammerge.errors import UsageError
from streammerge.jobs.keys import operation_keys
from streammerge.operations.operation import OPERATIONS
from streammerge.options import values
from streammerge.options.declare import build, declared
from tests.jobs.graphs import graphs

# Names that the state also uses, or that a careless path would split or confuse.
NAMES = ["a", "b", "old", "new", "merge", "layout", "inputs", "0", "$batch", "a #1", "a/b", "é[0]"]
_BY_NAME = {
    "key": st.sampled_from(["n", "n", "n", "n:int", "n:int", "n,v"]),
    "lateness": st.sampled_from([1, 3]),
    "columns": st.sampled_from([["*"], ["n", "x=concat(n, 'x')"]]),
    "where": st.just("n is null or n <> 3"),
    "newest": st.just("w:desc"),
    "compare": st.just("v,w"),
    "ignore": st.just("v"),
    "drop": st.just("v"),
    "only": st.sampled_from(["new,changed", "deleted"]),
    "defaults": st.just({"v": "none"}),
    "tolerance": st.just({"w": 1}),
    "max_deleted": st.sampled_from([3, "90%"]),
    "per": st.just("w"),
    "time": st.just("n"),
    "within": st.sampled_from([1, "0s..2s", "-3s..-1s"]),
}
_OF_OPERATIONS = {
    "group": {
        "key": st.sampled_from(["v", "w", "n:desc"]),
        "every": st.sampled_from([1, 2, 4]),
        "columns": st.sampled_from([["s=sum(w)", "a=avg(w)"], ["countDistinct(w)", "first(v)", "max(w)", "last(w)"]]),
        "where": st.just("count() < 3"),
        "drop": st.just("n"),
    },
    "dedupe": {"key": st.sampled_from(["n", "n:int", "w", "n,w"])},
    "match": {
        "amount": st.just("w"),
        "tolerance": st.sampled_from([1, "any"]),
        "passes": st.just([{"key": "n", "sum": "b"}, {"tolerance": "50%"}]),
        "only": st.just("matched,only_b"),
    },
}
# A timer's effect depends on the clock, and the others repeat what `key`, `time` and `columns` do.
_LEFT_OUT = {"idle_timeout", "gap_timeout", "refresh", "key_a", "key_b", "time_a", "time_b", "step", "report"}
_LEFT_OUT |= {"amount_a", "amount_b", "tables", "per_table"}  # and a set of tables keeps no state
# Neither of these is taken without the other.
_TOGETHER = {
    ("join", "time"): st.sampled_from([{"time": "n", "asof": True}, {"time": "n", "within": 1}]),
    ("match", "key"): st.sampled_from([{"key": "n"}, {"amount": "w"}]),
    ("group", "time"): st.sampled_from([{"time": "n", "every": 2, "sorted": True}, {"time": "n"}]),
    **dict.fromkeys([("dedupe", "time"), ("dedupe", "within")], st.just({"time": "n", "within": 1})),
}
_OFTEN = {"key": 0, "sorted": 0, "time": 1}  # the others are tried one time in five


def values_of(name, option):
    """A new option of a usual kind is drawn without more ado. One of a new kind fails here until it has values."""
    schema = option.value.schema
    if name in _BY_NAME:
        return _BY_NAME[name]
    if "enum" in schema:
        return st.sampled_from(schema["enum"])
    if option.value is values.FIELD:
        return st.just(f"the {name}")
    return {"boolean": st.just(True), "integer": st.integers(1, 3)}[schema["type"]]


def drawable_options(operation):
    own = {name: each for name, each in operation_keys(operation).items() if name in declared(operation.options)}
    special = _OF_OPERATIONS.get(operation.name, {})
    return {
        name: special[name] if name in special else values_of(name, each)
        for name, each in own.items()
        if name not in _LEFT_OUT
    }


@st.composite
def options_of(draw, operation):
    """Options are added one by one, and kept if they go together."""
    chosen = {}
    drawable = drawable_options(operation)
    for name in [*drawable, *drawable]:  # twice, since one may need another that comes later
        if name not in chosen and draw(st.integers(0, odds := _OFTEN.get(name, 4))) == odds:
            try:
                together = _TOGETHER.get((operation.name, name))
                more = chosen | ({name: draw(drawable[name])} if together is None else draw(together))
                build(operation.options, more)
                chosen = more
            except UsageError:
                continue
    return chosen


@dataclass
class Scenario:
    job: dict
    files: dict  # as they are at the start
    events: list  # (file, text to append), or (file, None) to remove it
    block: int
    in_any_order: bool


def _line(record, path):
    if path.endswith(".csv"):
        return f"{'' if record.get('n') is None else record['n']},{record.get('v', '')},{record.get('w', '')}\n"
    return json.dumps(record) + "\n"


@st.composite
def _texts(draw, path, numbers, *, first, odd, disorder):
    """Stretches of an input's text. Keys repeat, and are sometimes null or spelt another way."""
    numbers = sorted(numbers)
    for at in draw(st.lists(st.integers(0, 8), max_size=2 * disorder)):
        numbers[at : at + 2] = numbers[at : at + 2][::-1]
    records = [{"n": n, "v": f"{path[0]}{index}", "w": index} for index, n in enumerate(numbers)]
    for record in records if draw(st.booleans()) else ():
        record["n"] = f"0{record['n']}" if path.endswith(".csv") and draw(st.booleans()) else record["n"]
        record |= draw(st.sampled_from([{}, {}, {}, {"x": 1}, {"w": 2.5}])) if odd else {}
    firsts = [{}, {"n": None}, {"n": None, "v": "NA"}, {"n": "test"}, {"n": 10**12}, {"hello": 1}]
    records[:0] = draw(st.lists(st.sampled_from(firsts if odd else firsts[2:3]), max_size=int(first)))
    lines = [_line(record, path) for record in records]
    lines[:0] = ["n,v,w\n"] * path.endswith(".csv")
    if draw(st.integers(0, 5)) == 5:
        lines.insert(draw(st.integers(1, len(lines) + 1)), "{bad,,,\n")
    cuts = sorted(draw(st.lists(st.integers(1, len(lines) + 1), max_size=2)))
    return [text for a, b in zip([0, *cuts], [*cuts, None], strict=True) if (text := "".join(lines[a:b]))]


@st.composite
def scenarios(draw, name):
    operation = OPERATIONS[name]
    options = draw(options_of(operation))
    built = build(operation.options, options)
    names = draw(st.permutations(NAMES))[: len(operation.roles) or draw(st.integers(1, 3))]
    disorder = bool(options.get("window") or options.get("lateness"))
    counting = options.get("strategy") == "sequence"
    deck = draw(st.permutations(range(options.get("start", 0), 14)))
    repeats = getattr(built, "duplicates", None) != "error" and "1" not in options.get("validate", "")
    inputs, files, timelines = [], {}, []
    for index, input in enumerate(names):
        kinds = ["file", "followed", "glob", "glob", *["sender"] * (options.get("layout") not in ("strict", "common"))]
        kind = draw(st.sampled_from(kinds if built.streams(index) else ["file"]))
        extension = "jsonl" if kind == "sender" else draw(st.sampled_from(["csv", "jsonl"]))
        paths = [
            f"{'pqr'[index]}{part}.{extension}" for part in range(draw(st.integers(1, 3)) if kind == "glob" else 1)
        ]
        keys = st.lists(st.integers(1, 5 if repeats else 20), min_size=3, max_size=14, unique=not repeats)
        keys = st.just(deck[index :: len(names)]) if counting else keys
        numbers, timeline = sorted(draw(keys)), []
        for part, path in enumerate(paths):
            share = numbers[part * len(numbers) // len(paths) : (part + 1) * len(numbers) // len(paths)]
            texts = draw(
                _texts(path, share, first=not part, odd=kind == "sender", disorder=disorder or kind == "sender")
            )
            files |= {path: "".join(texts)} if kind == "file" else {} if kind == "glob" else {path: ""}
            timeline += [(path, text) for text in texts if kind != "file"]
            timeline += [(path, None)] * (kind == "glob" and bool(texts) and draw(st.booleans()))
        timelines.append(timeline)
        where = {"connector": "sender", "file": paths[0]} if kind == "sender" else {"path": paths[0]}
        where |= {"path": f"{paths[0][0]}*.{extension}"} if kind == "glob" else {}
        inputs.append({"name": input, **where, **({"follow": True} if kind in ("followed", "glob") else {})})
    turns = draw(st.permutations([index for index, timeline in enumerate(timelines) for _ in timeline]))
    events = [timelines[index].pop(0) for index in turns]
    extension = draw(st.sampled_from(["jsonl", "csv"]))
    if operation.several_outputs:
        options = options if "size" in options else {"parts": 2} | options
        outputs = [{"path": f"out-{{n}}.{extension}"}]
    else:
        outputs = [{"path": f"out.{extension}"}]
    memory = draw(st.sampled_from(["1G", "1G", "2K"])) if built.streams(1) else "1G"
    job = {"rejects": "out-rejects", "max_rejects": 99, "memory": memory, name: options}
    # The files of a glob that is one side are merged greedily, so their order holds only if none has to wait.
    grouped = operation.roles and any("*" in input.get("path", "") for input in inputs)
    # Nor may a file go before it has been read, which it may not have been if the queues are short.
    block = 1 << 16 if grouped or any(text is None for _, text in events) else draw(st.sampled_from([12, 40, 1 << 16]))
    greedy = "greedy" in (getattr(built, "chosen", None), options.get("strategy"))
    prompt = greedy or "per" in options or ("within" in options and "asof" not in options)
    return Scenario(job | {"inputs": inputs, "outputs": outputs}, files, events, block, prompt)


@st.composite
def graph_scenarios(draw):
    """Some of a graph's inputs are followed, and get their lines in a few stretches. An output may be routed."""
    graph, events = draw(graphs()), []
    for input in graph.job["inputs"]:
        if draw(st.booleans()):
            lines = graph.files[input["path"]].splitlines(keepends=True)
            cut = draw(st.integers(1, len(lines)))
            input["follow"], graph.files[input["path"]] = True, "".join(lines[: cut + 1])
            events += [(input["path"], "".join(lines[cut + 1 :]))] * (not _is_looked_up(input["name"], graph.job))
    if draw(st.booleans()):
        graph.job["outputs"][0]["path"] = "out-{v}.csv"
    return Scenario(
        graph.job | {"rejects": "out-rejects"}, graph.files, events, draw(st.sampled_from([40, 1 << 16])), False
    )


def _is_looked_up(name, job):
    """Such an input is read anew at each start, so a change to it shows."""
    steps = [step for step in job["steps"] if name in step["inputs"]]
    return any((step.get("lookup") and step["inputs"][1] == name) or _is_looked_up(step["name"], job) for step in steps)
