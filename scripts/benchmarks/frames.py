"""A diff of two Polars frames into a frame: python -m benchmarks.frames CONTENDER OLD NEW.

It prints the seconds between having the two frames and having the third.
"""

import sys
import time

import polars as pl

from benchmarks.job import US
from benchmarks.tpch_polars import KEY, differences


def ours(old: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    import streammerge as sm

    return pl.DataFrame(sm.diff(old, new, key=KEY, only="new,deleted,changed"))


def own(old: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    return differences(old.lazy(), new.lazy()).collect()


diff = ours if sys.argv[1] == US else own
frames = [pl.read_parquet(path) for path in sys.argv[2:]]
diff(*(frame.head() for frame in frames))  # which leaves imports out of the time
started = time.perf_counter()
result = diff(*frames)
print(time.perf_counter() - started)
result.write_parquet("out.parquet")
