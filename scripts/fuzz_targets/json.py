"""JSON records have the same boundaries however they arrive, and an accepted array is valid JSON."""

import json

from scripts.fuzz_targets._boundaries import read_cut

SEEDS = [b'[{"a": [1, {"b": "]\\""}]},\r\n {}]', b'{"a":1.50}\n\n{"a":"\\u00e9"}\n{"a":\n', b'{\n "a": 1e3\n}\n{}']


def check(data: bytes) -> None:
    read_cut(data, "jsonl")
    reading = read_cut(data, "json")
    if data.startswith(b"[") and not (reading.error or reading.bad):
        assert json.loads(data) == list(map(json.loads, reading.raw))
