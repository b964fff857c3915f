"""From format 2 to format 3.

In format 2, each reader of an input kept a layout for it, a selection had a queue before it, the run had one set of
counts, and a diff's marks were fields with a zero byte in front of their names.
"""

import base64
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import msgspec

from streammerge.daemon.migrations.facts import Facts, Name
from streammerge.daemon.migrations.stored import as_batch, as_bytes, integers

_HIDDEN = "\0"


def migrated(saved: dict[str, Any], facts: Facts) -> dict[str, Any]:
    migration = _Migration(saved, facts)
    parts = [[list(name), part] for name, part in migration.parts.items()]
    tables = {name: _with_new_column_names(saved[name]) for name in ("outputs", "first")}
    return saved | tables | {"parts": parts, "options": None}


class _Migration:
    def __init__(self, saved: Mapping[str, Any], facts: Facts) -> None:
        self._facts, self._signed = facts, saved["job"]
        operation = self._signed["operation"]
        short = {operation.get("name"): operation | {"inputs": list(self._signed["inputs"])}}
        self._steps: dict[str, Any] = operation.get("steps", short)
        self._flag_fields = [step.get("flag_field", "flag") for step in self._steps.values() if step["name"] == "diff"]
        self.parts: dict[Name, Any] = {tuple(name): self._value(part) for name, part in saved["parts"]}
        self._name_lone_parts_by_their_step()
        self._describe_inputs()
        self._keep_fields_of_files_that_went()
        self._move_selections()
        self._move_counts()
        for name, part in list(self.parts.items()):
            if name[-1] == "layout" or (name[-1] == "output" and (*name[:-1], "part 0") in self.parts):
                del self.parts[name]
            elif name[-1] == "window":
                self.parts[name] = self._window(part)
            elif name[-1] == "counts" and isinstance(part, list):
                self.parts[name] = self._next_numbers(part)
            elif name[-1] == "key":
                self.parts[name] = [{"field": None, "nulls": []} | each for each in part]
                self._name_key_fields(name)

    def _value(self, value: Any) -> Any:
        match value:
            case list():
                return list(map(self._value, value))
            case {"$layout": layout}:
                shown = (field for field in layout["fields"] if not field[0].startswith(_HIDDEN))
                fields = [_field(name, json, type) for name, json, type in shown]
                return {"$layout": {"tentative": False, **layout, "fields": fields, "beyond": []}}
            case {"$batch": _} | {"$spilled": _}:
                return self._with_changes(value) if self._flag_fields else value
            case dict():
                return {key: self._value(item) for key, item in value.items()}
        return value

    def _bytes(self, batch: Mapping[str, Any]) -> bytes:
        (place,) = batch.values()
        return base64.b64decode(place) if isinstance(place, str) else self._facts.read(*place)

    def _with_changes(self, batch: dict[str, Any]) -> dict[str, Any]:
        rows, *rest = msgspec.msgpack.decode(self._bytes(batch))
        names = set(_strings(rows))
        if not (hidden := sorted(name for name in names if name.startswith(_HIDDEN))):
            return batch
        sources = {"flag": next(filter(names.__contains__, self._flag_fields), None)} | {n[1:]: n for n in hidden}
        changes = [
            "shaped",
            rows,
            [[[name, source, None, None] for name, source in sources.items()], False, True, [], []],
        ]
        return as_batch([["shaped", rows, [[], True, False, hidden, []]], *rest, changes], *batch)

    def _name_lone_parts_by_their_step(self) -> None:
        for step in self._steps:
            if ("steps", step, "part 0") in self.parts and ("steps", step, "part 1") not in self.parts:
                for name in list(self.parts):
                    for at in range(1, len(name)):
                        if name[at : at + 3] == ("steps", step, "part 0"):
                            self.parts[name[: at + 2] + name[at + 3 :]] = self.parts.pop(name)

    def _inputs(self) -> list[Name]:
        return [name[1:-1] for name in self.parts if name[0] == "inputs" and name[-1] == "source"]

    def _readers(self, key: Name) -> Iterator[Name]:
        """The places of the parts that had the input's own fields."""
        if self._is_selected(key):
            yield "selections", "inputs", *key, "input"
            return
        for step, signed in self._steps.items():
            yield "steps", step, "inputs", *key
            for side in (str(index) for index, input in enumerate(signed["inputs"]) if input == key[0]):
                group = "groups", step, side
                is_grouped = any(name[:3] == group for name in self.parts)
                yield (*group, "inputs", *key) if is_grouped else ("steps", step, "sides", side)
        yield from (("selections", "outputs", index, *key, "input") for index in self._signed["outputs"])

    def _is_selected(self, key: Name) -> bool:
        return ("selections", "inputs", *key, "input", "layout") in self.parts

    def _describe_inputs(self) -> None:
        for key in self._inputs():
            source = self.parts["inputs", *key, "source"]
            layouts = (self.parts.get((*reader, "layout")) for reader in self._readers(key))
            if known := next((each for each in layouts if each and each["layout"]), None):
                beyond = [_field(name, True, type and type["$type"]) for name, type in known["beyond"]]
                layout = {"$layout": known["layout"]["$layout"] | {"beyond": beyond}}
                own = {"names": known["declared"], "nulls": known["nulls"], "sampled": max(source["counts"]["read"], 1)}
                self.parts["inputs", *key, "description"] = _description(layout, source["format"]) | own

    def _keep_fields_of_files_that_went(self) -> None:
        """The merge of a followed glob's files had these, and now the glob itself has."""
        for name, glob in list(self.parts.items()):
            if name[0] == "inputs" and name[-1] == "glob" and (facts := self._facts.inputs.get(name[1])):
                layouts = list(self._merged_layouts(name[1], facts.rename))
                description = _description(layouts[-1] if layouts else None, glob["format"])
                self.parts["inputs", name[1], "description"] = description | {"names": list(facts.names)}

    def _merged_layouts(self, input: str, rename: Mapping[str, str]) -> Iterator[dict[str, Any]]:
        """Of the merges that read an input's files as they are, under the names that the files have."""
        if "where or columns" in self._signed["inputs"][input]:
            return
        olds = {new: old for old, new in rename.items()}
        for step, signed in self._steps.items():
            for side in (str(index) for index, each in enumerate(signed["inputs"]) if each == input):
                if merge := self.parts.get(("groups", step, side, "layout"), self.parts.get(("steps", step, "layout"))):
                    layout = merge["layout"]["$layout"]
                    fields = [
                        [olds.get(name, name), *rest] for name, *rest in layout["fields"] if name != signed.get("label")
                    ]
                    yield {"$layout": layout | {"fields": fields}}

    def _move_selections(self) -> None:
        outputs = [name for name in self.parts if name[0] == "selections" and name[-1] == "output"]
        intakes = [name for name in self.parts if name[0] == "selections" and name[-2:] == ("input", "intake")]
        for name in intakes:
            if queue := self.parts.pop(name)["queue"]:
                self._put_back(queue, name[1:-2])
        for name in outputs:
            kind, own, *rest = name[1:-1]
            if kind != "outputs":
                key = (own, *rest) if kind == "inputs" else (kind, own, *rest)
                part = [each.removeprefix("part ") for each in rest if kind == "steps"]
                self.parts["selections", kind, own, *part, *key, "output"] = self.parts.pop(name)

    def _put_back(self, batches: list[Any], place: Name) -> None:
        """To the front of the queue that the selection at `place` took them from."""
        key = place[2:] if place[0] == "outputs" else place[1:] if place[0] == "inputs" else place
        is_input = ("inputs", *key, "source") in self.parts
        selected = ("selections", "inputs", *key) if is_input else ("selections", *key)
        nearer = [("branches", *place, "queue"), (*selected, "output")] if place[0] == "outputs" else []
        if name := next((name for name in nearer if name in self.parts), None):
            queue = self.parts[name]
        elif is_input:
            queue, batches = self.parts["inputs", *key, "source"]["queue"], list(map(self._as_read, batches))
        elif result := self.parts.get(("results", key[1], "result")):
            queue = result["records"]
        elif name := next((name for name in (key, (*key, "part 0")) if name in self.parts), None):
            queue = self.parts[name]
        else:
            queue = self.parts.setdefault((*key[:2], "output"), [])
        queue[:0] = batches

    def _as_read(self, batch: dict[str, Any]) -> dict[str, Any]:
        def unshaped(rows: list[Any]) -> list[Any]:
            if rows[0] == "mixed":
                return ["mixed", list(map(unshaped, rows[1])), rows[2]]
            return unshaped(rows[1]) if rows[0] == "shaped" else rows

        rows, *rest = msgspec.msgpack.decode(self._bytes(batch))
        return as_batch([unshaped(rows), *rest], *batch)

    def _move_counts(self) -> None:
        """Only the totals of the run's events are known, so the last step gets them."""
        run = self.parts.pop(("counters",), {"events": {}, "written": 0})
        for step in self._steps:
            tables = {name: self.parts.pop(("steps", step, name), None) for name in ("flags", "changes")}
            tables["unpaired"] = self.parts.get(("steps", step, "pairs"), {}).pop("unpaired", None)
            events = run["events"] if step == list(self._steps)[-1] else {}
            counts = {"events": events, "tables": {name: table for name, table in tables.items() if table}}
            self.parts["counts", "steps", step, "counts"] = counts
            if len(self._steps) == 1:
                self.parts["steps", step, "written"] = run["written"]

    def _name_key_fields(self, name: Name) -> None:
        """A state that began as format 1 did not say which fields its key's types are of."""
        signed = self._steps.get(name[1], {})
        for part, field in zip(self.parts[name], signed.get("key") or signed.get("key_a") or (), strict=False):
            part["field"] = part["field"] or field

    def _next_numbers(self, log: list[Any]) -> dict[str, Any]:
        """Each batch of a sequence's log of counts becomes a layer of a keyed store."""
        layers, values = [], set[bytes]()
        for batch in log:
            rows, origin, (_, (_, numbers, _), keys) = msgspec.msgpack.decode(self._bytes(batch))
            data, offsets = keys[1]
            values.update(data[start:stop] for start, stop in pairwise(memoryview(offsets).cast("q")))
            entries = as_batch([rows, origin, ["state", keys, {"next": ["<i8", numbers]}]])
            layers.append({"entries": entries, "sorted": False, "taken": 0})
        return {"values": len(values), "store": layers}

    def _window(self, window: dict[str, Any]) -> dict[str, Any]:
        pieces, count = [], 0
        if held := window["held"]:
            _, (_, _, numbers), *_ = msgspec.msgpack.decode(data := self._bytes(held))
            count = len(numbers) // 8
            pieces.append([0, count, len(data), held])
        serials = {"held": as_bytes(integers(range(count))), "leaving": as_bytes(b"")}
        return {"released": window["released"], "store": {"end": count, "pieces": pieces}, **serials}


def _field(name: str, json: bool, type: Any) -> list[Any]:
    return [name, json, type, False, False, 0, None]


def _description(layout: Any, format: str | None) -> dict[str, Any]:
    known = {"layout": layout, "format": format, "sampled": 0, "complete": False, "covered": None}
    return {"names": [], "nulls": None, **known, "queue": []}


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    for item in value if isinstance(value, list) else ():
        yield from _strings(item)


def _with_new_column_names(value: Any) -> Any:
    """In the rows of a table's transaction, wherever among the outputs' states they are."""

    def renamed(name: str) -> str:
        return name[1:] if name.startswith(_HIDDEN) else f"value {name}"

    match value:
        case {"target": _, "rows": list(rows)}:
            return value | {"rows": [{renamed(name): texts for name, texts in each.items()} for each in rows]}
        case dict():
            return {key: _with_new_column_names(item) for key, item in value.items()}
        case list():
            return list(map(_with_new_column_names, value))
    return value
