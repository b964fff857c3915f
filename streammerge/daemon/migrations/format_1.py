"""From format 1 to format 2.

Format 1 kept an operator's records as their input had them, without keys. Those that have yet to go out return
to the front of their input's queue, and so reach the operator again. Those that only mark how far the keys had come
are keyed anew, as after a correction of the key's type.
"""

import base64
import json
import os
import re
import zlib
from collections.abc import Mapping, Sequence
from fnmatch import fnmatch
from itertools import accumulate
from typing import Any

import numpy as np

from streammerge.daemon.migrations.facts import Facts, Name
from streammerge.daemon.migrations.stored import as_batch, as_bytes, integers

_FIXED = {  # what the signature still has of each table
    "operation": "name strategy key key_a key_b label drop_key parts size number sorted lookup how "
    "compare ignore only flag_field changes",
    "inputs": "position connector path format delimiter follow topic stream subject database field",
    "outputs": "connector path format delimiter",
}
_CELL = rb'(?:"(?:[^"]|"")*+")?[^,\n]*+'
_CSV_RECORD, _LINE = re.compile(rb"%s(?:,%s)*+\n" % (_CELL, _CELL)), re.compile(rb".*\n")
_NO_COUNTS = {"read": 0, "skipped": 0, "rejected": 0}


def migrated(saved: dict[str, Any], facts: Facts) -> dict[str, Any]:
    signed, rejects = _signature(saved["job"], facts), saved["rejects"]
    checkpoint: dict[str, Any] = saved | {"job": signed, "options": None, "failed": False, "first": None, "parts": []}
    checkpoint["rejects"] = rejects and rejects | {"repeats": []}
    if signed["operation"] == facts.signature["operation"] and signed["inputs"] == facts.signature["inputs"]:
        migration = _Migration(saved["parts"], facts)
        checkpoint["parts"] = [[list(name), part] for name, part in migration.parts.items()]
        if rejects:
            checkpoint["rejects"]["repeats"] = migration.repeats
            for source in list(migration.sources.values())[:1]:  # only the total is known, which max_rejects counts
                source["counts"]["rejected"] = max(rejects["count"] - len(migration.repeats), 0)
    return checkpoint


def _signature(old: Mapping[str, Any], facts: Facts) -> dict[str, Any]:
    def kept(table: str, values: Mapping[str, Any], *more: str) -> dict[str, Any]:
        return {
            name: value for name, value in values.items() if name in (*_FIXED[table].split(), *more) and value != ""
        }

    name = old["operation"]["name"]
    operation = kept("operation", old["operation"], {"sort": "duplicates", "split": "start"}.get(name, ""))
    if name == "split" and operation["strategy"] == "round-robin":
        del operation["strategy"]
    operation |= {key: list(map(facts.field_of, v)) for key, v in operation.items() if key.startswith("key")}
    ends = {table: {key: kept(table, end) for key, end in old[table].items()} for table in ("inputs", "outputs")}
    return {"operation": operation, **ends}


class _Migration:
    """An input was known by one text: its name, a glob's match, `topic[partition]`, or `glob #inode`."""

    def __init__(self, old: dict[str, Any], facts: Facts) -> None:
        self._old, self._facts, self._specs = old, facts, facts.inputs
        self._name: str = facts.signature["operation"]["name"]
        self._step, self._has_sides = ("steps", self._name), self._name not in ("merge", "sort")
        self._keys: dict[str, Name] = {}
        self._names: dict[str, str] = {}
        self.parts: dict[Name, Any] = {}
        self.sources: dict[Name, dict[str, Any]] = {}
        self.repeats: list[list[Any]] = []
        for glob in self._specs:
            for inode, name in old.get(f"glob {glob}", ()):
                self._names[f"{glob} #{inode}"] = name
        for text in [*self._names, *(name.removeprefix("input ") for name in old if name.startswith("input "))]:
            self._key(text)
        self._operation()
        for text, key in self._keys.items():
            if layout := self.sources[key]["layout"]:
                names = list(self._specs[key[0]].names)
                known = {"declared": names, "nulls": None, "layout": layout, "beyond": [], "complete": True}
                self.parts[*self._stage(key), "layout"] = known
            self.repeats += [[self._names[text], *mark] for mark in old.get(f"input {text}", {}).get("rejected", ())]

    def _key(self, text: str) -> Name:
        """Makes the input's source when it is first met. A file that had left its glob has only held records."""
        if text in self._keys:
            return self._keys[text]
        glob, _, inode = text.rpartition(" #")
        name, saved = self._names.setdefault(text, text), self._old.get(f"input {text}")
        if text in self._specs:
            key: Name = (text,)
        elif f"glob {glob}" in self._old:
            state: dict[str, Any] = {"members": [], "retired": None, "format": None}
            members = self.parts.setdefault(("inputs", glob, "glob"), state)["members"]
            key = glob, str(len(members))
            members.append([len(members), name])
        else:
            globs = (name for name, input in self._specs.items() if input.path and fnmatch(text, input.path))
            key = next(globs, text.rpartition("[")[0]), text
        self._keys[text] = key
        self.parts["inputs", *key, "source"] = self.sources[key] = self._source(key[0], text, saved)
        if self._specs[key[0]].follow:
            self._track(key, name, int(inode) if f"glob {glob}" in self._old else None)
        return key

    def _track(self, key: Name, name: str, inode: int | None) -> None:
        """A followed file's cursor becomes a track. A glob's file has an `inode` even before it has a cursor."""
        spec, source = self._specs[key[0]], self.sources[key]
        cursor = source["cursor"] or {"inode": inode, "offset": 0, "checksum": 0, "text": None}
        if not spec.located or cursor.get("inode") is None:
            return
        state = self.parts.setdefault(("inputs", key[0], "tracks"), {"tracks": [], "inputs": 0, "since": None})
        number, source["cursor"] = state["inputs"], None
        state["inputs"] += 1
        if not source["exhausted"]:
            path = spec.located if inode is None else os.path.join(spec.folder, name)
            place = {"name": path.removeprefix(os.path.join(spec.folder, "")), "home": os.path.realpath(path)}
            mark = {"size": cursor["offset"], "checksum": cursor["checksum"], "head": as_bytes(b"")}
            file = {"modified": None, "inode": cursor["inode"], "generation": as_bytes(b""), "device": None}
            track = {"input": number, "role": "open", "location": {**place, "where": "name", **file, "mark": mark}}
            state["tracks"].append(track | {"text": cursor["text"], "continues": False, "read": cursor["offset"]})

    def _source(self, name: str, text: str, saved: Mapping[str, Any] | None) -> dict[str, Any]:
        cursor, done = (saved["cursor"], saved["done"]) if saved else (None, 0)
        spec, layout, format_of = self._specs[name], self._old.get(f"layout {text}"), self._facts.format_of
        passed, format = {"line": done}, spec.format or format_of(self._names[text])
        if spec.path:
            position = cursor and cursor.get("text", cursor)
            format = spec.format or (position and position["decoder"]) or format
            # In a JSON document the records were counted, since one line may hold them all.
            named = spec.format or format_of(spec.path if text == name else self._names[text])
            if named == "json" or (not (named or position) and layout and layout["open"]):
                passed, format, cursor = {"records": done}, "json", cursor if cursor and "inode" in cursor else None
        state = {"cursor": cursor, "passed": passed, "exhausted": not saved, "format": format}
        return state | {"layout": layout and {"$layout": layout}, "counts": dict(_NO_COUNTS), "queue": []}

    def _group(self, key: Name) -> Name | None:
        """The merge that makes one side of this input and its siblings, if there is one."""
        several = f"glob {key[0]}" in self._old or sum(other[0] == key[0] for other in self.sources) > 1
        side = str(list(self._specs).index(key[0]))
        return ("groups", self._name, side) if several and self._has_sides else None

    def _stage(self, key: Name) -> Name:
        if self._has_sides and not self._group(key):
            return *self._step, "sides", str(list(self._specs).index(key[0]))
        return *(self._group(key) or self._step), "inputs", *key

    def _operation(self) -> None:
        old, step = self._old, self._step
        if types := old.get("key"):
            self.parts[*step, "key"] = [
                {"part": "", "type": type and {"$type": type}, "untyped": True, "by_text": False} for type in types
            ]
        self.parts |= {(*step, name): old[name] for name in ("flags", "dealt") if name in old}
        if "matched" in old:
            matched = np.frombuffer(zlib.decompress(base64.b64decode(old["matched"])), "<i8")
            bits = np.packbits(np.maximum.accumulate(matched) > np.arange(len(matched))).tobytes()
            lookup: dict[str, Any] = {
                "batch": None,
                "emitted": 0,
                "seen": [],
                "matched": as_bytes(zlib.compress(bits)),
                "size": len(matched),
            }
            self.parts[*step, "lookup"] = lookup
        if self._name == "merge":
            self._merge()
        for index, names in enumerate((("old", "a"), ("new", "b"))):
            for name in names:
                if isinstance(ties := old.get(name), dict) and "passed" in ties:
                    self._side(str(index), ties, old.get(f"held {name}"))
        for name, backlog in old.items():
            self._requeue(backlog if name.startswith("backlog ") else [])

    def _merge(self) -> None:
        old, step = self._old, self._step
        if merge := old.get("merge"):
            order = sorted(self.sources, key=lambda key: list(self._specs).index(key[0]))
            self.parts[*step, "turn"] = list(order[merge["turn"] - 1]) if 0 < merge["turn"] <= len(order) else None
            self.parts[*step, "count"] = merge["count"]
        if marks := old.get("sorted"):
            pending = self._facts.duplicates == "last"
            self._requeue([marks["held"]] if pending else [])
            highest = self._renamed(marks["highest"])
            distinct = None if pending else {"held": self._renamed(marks["held"]), "pending": False}
            self.parts[*step, "sorted"] = {"highest": highest, "distinct": distinct}
            for key in self.sources:
                self._previous((*step, "inputs", *key), highest)
        for name, window in old.items():
            self._requeue([*window["released"], window["held"]] if name.startswith("window ") else [])

    def _side(self, index: str, ties: Mapping[str, Any], held: Any) -> None:
        pending = self._facts.duplicates == "last"
        passed = list(filter(None, [held, *ties["passed"]]))
        waiting = list(filter(None, [*passed, ties["distinct"] if pending else None, ties["held"]]))
        self._requeue(waiting)
        # The memory of the last key would make a repeat of a record that comes through again.
        distinct = None if pending or passed else {"held": self._renamed(ties["distinct"]), "pending": False}
        side = (*self._step, "sides", index)
        self.parts[*side, "ties"] = {"output": [], "distinct": distinct, "pile": [], "passed": 0, "held": None}
        self._previous(side, None if waiting else self._renamed(ties["last"]))

    def _previous(self, stage: Name, record: Any) -> None:
        memory: dict[str, Any] = {"types": [], "previous": record, "nulls": None}
        self.parts[*stage, "intake"] = {"keying": None, "memory": memory, "queue": []}

    def _requeue(self, saved: Sequence[Any]) -> None:
        for run in (run for each in saved if each for run in each["$records"]):
            if group := self._group(key := self._key(run["input"])):
                self.parts.setdefault((*group, "output"), []).append(self._batch([run], renamed=True))
            else:
                self.sources[key]["queue"].append(self._batch([run], renamed=False))

    def _renamed(self, saved: Any) -> Any:
        return self._batch(saved["$records"], renamed=True) if saved and saved["$records"] else None

    def _batch(self, runs: Sequence[Mapping[str, Any]], *, renamed: bool) -> Any:
        """If `renamed`, under the names that the job gives their fields."""
        parts, inputs = [], []
        for run in runs:
            spec = self._specs[(key := self._key(run["input"]))[0]]
            rows, fields = _rows(run)
            own = {_folded(field): field for field in fields}
            slots = [[new, own[_folded(old)], None, None] for old, new in spec.rename.items() if _folded(old) in own]
            parts.append(["shaped", rows, [slots, True, False, [], []]] if renamed and slots else rows)
            inputs.append([self._names[run["input"]], "line", spec.live, key])
        which = integers(index for index, run in enumerate(runs) for _ in run["numbers"])
        origin = [json.dumps(inputs), which, integers(number for run in runs for number in run["numbers"])]
        return as_batch([parts[0] if len(parts) == 1 else ["mixed", parts, None], origin, None])


def _folded(name: str) -> str:
    return name.strip().casefold()


def _rows(run: Mapping[str, Any]) -> tuple[list[Any], list[str]]:
    """And the names of their fields."""
    if "json" in run:
        lines = _LINE.findall(run["json"].encode())
        return ["json", _texts(lines)], [name for line in lines for name in json.loads(line)]
    if "csv" in run:
        return ["csv", _texts(_CSV_RECORD.findall(run["csv"].encode())), run["names"]], run["names"]
    import pyarrow as pa

    table, columns = pa.ipc.open_stream(base64.b64decode(run["arrow"])).read_next_batch(), []
    for name in table.schema.names:
        column, stream = pa.record_batch({"": table[name]}), pa.BufferOutputStream()
        with pa.ipc.new_stream(stream, column.schema) as writer:
            writer.write_batch(column)
        columns.append([name, "text" if run["text"] else "stored", None, bytes(stream.getvalue())])
    return ["table", table.num_rows, columns], table.schema.names


def _texts(lines: Sequence[bytes]) -> list[bytes]:
    return [b"".join(lines), integers(accumulate(map(len, lines), initial=0))]
