"""The quick ways to pair and compare records, against the plain ways."""

from bisect import bisect_left, bisect_right

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streammerge.kernel.texts import Texts
from streammerge.operations.diff.comparing import Comparer, Side
from streammerge.operations.diff.members import Chosen
from streammerge.records.arrays.lines import csv_lines
from streammerge.records.keys.array_keys import ArrayKeys
from streammerge.records.keys.matching import finder
from streammerge.records.rows.csv_rows import CsvRows
from streammerge.records.schema.folding import Folding

ENDS = [-(2**63), 2**63 - 1]
NEAR = st.lists(st.integers(0, 12), max_size=20)


@given(st.sampled_from([-(2**63), -5, 10**9, 2**62 - 13, 2**63 - 13]), NEAR, NEAR, st.booleans())
def test_a_finder_agrees_with_bisection(base, known, wanted, widened):
    known, wanted = sorted(base + n for n in known), [*ENDS, *(base + n for n in wanted)]
    needles = ArrayKeys(np.array(wanted, np.int64))
    find = finder(ArrayKeys(np.array(known, np.int64)))
    starts, stops = find(ArrayKeys(needles.widened()) if widened else needles)
    assert starts.tolist() == [bisect_left(known, key) for key in wanted]
    assert stops.tolist() == [bisect_right(known, key) for key in wanted]


@given(
    st.lists(st.tuples(*[st.sampled_from(["", "1", "1,", '"', "\n"])] * 6), min_size=1), st.sets(st.sampled_from("abc"))
)
def test_comparing_lines_agrees_with_comparing_fields(pairs, compared):
    columns = list(map(Texts.of, zip(*pairs, strict=True)))
    old, new = (CsvRows(csv_lines(side), tuple("abc")) for side in (columns[:3], columns[3:]))
    sides = Side("old", "text", {}), Side("new", "text", {})
    comparer = Comparer(sorted(compared), sides, list("abc"), len(compared) > 1, None, {}, Folding(), Chosen())
    differing = {name: [n for n, pair in enumerate(pairs) if pair[at] != pair[at + 3]] for at, name in enumerate("abc")}
    changes = {name: indices.tolist() for name, indices in comparer(old, new, (), by_any_type=False)[0].items()}
    assert changes == {name: differing[name] for name in compared if differing[name]}
