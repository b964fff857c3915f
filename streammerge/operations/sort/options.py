"""The options of a sort."""

from typing import Literal

from streammerge.messages import say
from streammerge.operations.operation import Key, LayoutOptions, key_option, newest_option
from streammerge.options import values
from streammerge.options.declare import option
from streammerge.structs import dataclass


@dataclass(frozen=True)
class SortOptions(LayoutOptions):
    key: Key | None = key_option("The order")
    label: str | None = option(None, values.FIELD, "Add each record's input name as this last field.", fixed=True)
    duplicates: Literal["keep", "error", "first", "last"] = option(
        "keep",
        values.choice("keep", "error", "first", "last"),
        "What to do with a repeated key. Default: keep.",
        fixed=True,
    )
    newest: Key | None = newest_option()

    def streams(self, input: int) -> bool:
        return False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.refuse_unless(self.duplicates == "keep", say("{--duplicates} to be left out"), "newest")
