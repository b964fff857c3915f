"""Arrow's strings."""

import pyarrow as pa

from streammerge.records.arrays import strings


def test_the_case_of_stored_text_changes_wherever_its_batch_was_cut():
    names = pa.array(["ana", "bob", "cyd", "dee"]).slice(1).cast(pa.large_string())
    assert strings.ascii_upper(names).to_pylist() == ["BOB", "CYD", "DEE"]
