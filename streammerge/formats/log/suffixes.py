"""Whether what follows a clock is a part of the timestamp, or the start of the message.

`PM`, `-1200` and `WEST` may be either. A program writes all its timestamps alike, so where a sentence seems to go on
after one, it counts only if the log's first timestamp of the same kind has such a part. One file may have several
programs' entries, hence the kinds.
"""

import re
from collections.abc import Mapping
from dataclasses import field

import numpy as np

from streammerge.records.arrays import strings
from streammerge.records.arrays.arrow import pa, pc
from streammerge.records.arrays.strings import BINARY, Array
from streammerge.structs import dataclass

_WORDS = "WET|WEST|MET|CAT|EAT|ART|WIT|PET|COT|AST|AMT|GST|PKT|ADT|IDT|SST"
_DOUBTFUL = rf"(?:[ \t]+[AaPp]\.?[Mm]\.?)?(?: [+-][0-9]+| (?:{_WORDS}))?"
_SUFFIXES = rf"(?: (?:[AP]\.?M\.?|[+-]\d+|{_WORDS}))+"
_IN_A_SENTENCE = rf"^[^:]*:[\d:.,]+(?: \d{{4}})?(?: [ap]m\b|{_SUFFIXES}(?:[:%]|[.,]\d| [A-Z]?[a-z]))"
# No timestamp comes before the first, so only the rest of its own line can show that it lacks the part.
_NOT_A_PART = {
    "half": rb"[A-Za-z]+ +\d+ [\d:.]+ [ap]m \S+:",  # syslog's host, before the program's name
    "zone": rb"[^:]*:\S+(?: \d{4})? [+-](?:\d\d(?:[.,]\d|%|:\d\d\s)|1\d [A-Z]?[a-z]+\s)",  # an amount: -12 degrees
}


@dataclass
class Suffixes:
    """`firsts` tells whether the first timestamp of a kind has a part. A part's name alone stands for every kind."""

    firsts: dict[str, bool] = field(default_factory=dict)

    def settled(self, parts: Mapping[str, Array], texts: Array, style: int) -> dict[str, Array]:
        """The parts of timestamps in one style, without those that belong to the message."""
        nothing = strings.from_offsets(b"", np.zeros(len(texts) + 1, np.int64))
        date, fraction, half, zone = (parts.get(name, nothing) for name in ("date", "fraction", "half", "zone"))
        kinds = strings.joined(strings.cut(date, 4, 5), strings.cut(fraction, 0, 1)).dictionary_encode()
        settled = dict(parts)
        for name, values in (("half", half), ("zone", zone)):
            counts = []
            for index, marks in enumerate(kinds.dictionary.to_pylist()):
                if (key := f"{name} {style}{marks}") not in self.firsts:
                    first = pc.index(kinds.indices, index).as_py()
                    is_text = re.match(_NOT_A_PART[name], texts.view(BINARY)[first].as_py())
                    self.firsts[key] = self.firsts.get(name, bool(values[first].as_py().strip("]")) and not is_text)
                counts.append(self.firsts[key])
            if name in parts and not all(counts):
                doubtful = strings.fullmatch(strings.joined(half, zone), _DOUBTFUL)
                doubtful = pc.and_(doubtful, pc.match_substring_regex(texts.view(BINARY), _IN_A_SENTENCE))
                is_message = pc.and_not(doubtful, pa.array(counts).take(kinds.indices))
                settled[name] = pc.if_else(is_message, nothing, values)
        return settled
