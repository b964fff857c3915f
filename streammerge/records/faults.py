"""The kinds of fault that a record can have. They say nothing of its content, so they may be shown to anyone."""

from typing import Literal, NamedTuple

from streammerge.messages import say

Fault = Literal[
    "malformed",
    "too_long",
    "bad_key",
    "new_field",
    "out_of_order",
    "too_far_ahead",
    "late",
    "repeated",
    "bad_value",
    "unwritable",
]


class Explanation(NamedTuple):
    meaning: str
    remedy: str  # for an input that has this fault again and again


FAULTS: dict[Fault, Explanation] = {
    "malformed": Explanation("it cannot be parsed", "Correct the sender, or the input's format."),
    "too_long": Explanation("it is too long", say("Correct the sender, or raise {--max-record-size}.")),
    "bad_key": Explanation(
        "its key does not fit the key's type", say("Correct the sender, or declare the key's type with {--type}.")
    ),
    "new_field": Explanation(
        "it has a field that the output cannot take", say("Declare every field with {--names}, or write JSON Lines.")
    ),
    "out_of_order": Explanation("it is out of order", say("Allow for disorder with {--window} or {--lateness}.")),
    "too_far_ahead": Explanation(
        "its key is too far ahead", say("Correct the sender, or raise {--max-future} or {--max-jump}.")
    ),
    "late": Explanation(
        "its place had gone by", say("Allow for more with {--window} or {--lateness}, or use {--late:emit}.")
    ),
    "repeated": Explanation("its key is repeated", say("Correct the sender, or choose a policy with {--duplicates}.")),
    "bad_value": Explanation("one of its values cannot be used", "Correct the sender, or the job."),
    "unwritable": Explanation("the output cannot hold it", "Correct the sender, or choose another output."),
}
