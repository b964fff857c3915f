"""Batches to log text: an entry's text as it was read, and a JSON record as its line."""

from streammerge.errors import UsageError
from streammerge.formats.encoder import LinesEncoder
from streammerge.kernel.texts import Texts, joined
from streammerge.messages import say
from streammerge.records.arrays.strings import as_texts
from streammerge.records.batch import Batch
from streammerge.records.rows.json_rows import JsonRows
from streammerge.records.rows.log_rows import LogRows, with_stray_bytes
from streammerge.records.rows.object_rows import ObjectRows, as_record
from streammerge.records.rows.rows import Rows
from streammerge.records.rows.shaped import Shaped
from streammerge.records.rows.views import Beside, Mixed

_REMEDY = say("Use {--to:jsonl} or {--to:csv}.")


class LogEncoder(LinesEncoder):
    native = LogRows

    def __post_init__(self) -> None:
        self._written = {"time", "text", self.layout.label or "text"}
        not_json = [field.name for field in self.layout if not field.json and field.name != self.layout.label]
        self._refuse_to_drop([name for name in not_json if name not in self._written])
        if not_json and "text" not in self.layout.by_name:
            raise UsageError("log output needs a field named text.", _REMEDY)

    def converted(self, batch: Batch) -> Texts:
        prefix: list[Texts | str] = [as_texts(batch.rows.text(self.layout.label)), ": "] if self.layout.label else []
        return joined(*prefix, self._lines(batch.rows), "\n")

    def _lines(self, rows: Rows) -> Texts:
        if not any(isinstance(leaf, JsonRows | ObjectRows) for leaf in rows.leaves()):
            # An input that was silent at first may have fields that the layout did not show.
            others = (name for name in rows.fields() if name not in self._written)
            self._refuse_to_drop([name for name in others if rows.text(name).null_count < len(rows)])
            return as_texts(with_stray_bytes(rows, rows.text("text").fill_null("")))
        match rows:
            case Mixed():
                return rows.each(self._lines)
            case Beside(parts=[record, label]) if list(label.fields()) == [self.layout.label]:
                return self._lines(record)
            case Shaped(base=JsonRows() as base, shape=shape) if (shape.extras and not shape.dropped) or (
                {slot.source for slot in shape.slots} >= set(base.fields())
            ):
                rows = base  # the shape only renames its fields, or adds those of other inputs
            case ObjectRows():
                return Texts.of(map(self._object_line, rows.objects(), rows.json().to_strings()))
        return rows.json().cut(0, 1)

    def _object_line(self, item: object, json: str) -> str:
        record = as_record(item)
        is_entry = isinstance(record.get("text"), str) and record.keys() <= self._written
        return str(record["text"]) if is_entry else json[:-1]

    def _refuse_to_drop(self, names: list[str]) -> None:
        if names:
            raise UsageError(
                f"log output holds only each entry's text, and would drop {', '.join(names[:5])}.", _REMEDY
            )
