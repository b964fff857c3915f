"""The TPC-H jobs in Polars: python -m benchmarks.tpch_polars TASK OUTPUT INPUT...

From CSV to CSV it reads text, but for the integer keys and what it sums. It keeps an order only if asked for one.
"""

import sys

import polars as pl

KEY = ["l_orderkey", "l_linenumber"]


def scan(path: str, *, typed: bool) -> pl.LazyFrame:
    if path.endswith(".parquet"):
        return pl.scan_parquet(path)
    if typed:
        return pl.scan_csv(path, try_parse_dates=True)
    keys = ["o_orderkey"] if "orders" in path.rpartition("/")[2] else KEY
    return pl.scan_csv(path, infer_schema=False, schema_overrides=dict.fromkeys(keys, pl.Int64))


def differences(old: pl.LazyFrame, new: pl.LazyFrame) -> pl.LazyFrame:
    names = old.collect_schema().names()
    both = old.join(new, on=KEY, how="full", coalesce=True, suffix="_new")
    differs = pl.any_horizontal(pl.col(name).ne_missing(pl.col(f"{name}_new")) for name in names if name not in KEY)
    flag = pl.when(pl.col("l_tax_new").is_null()).then(pl.lit("deleted"))
    flag = flag.when(pl.col("l_tax").is_null()).then(pl.lit("new")).otherwise(pl.lit("changed"))
    newest = (name if name in KEY else pl.coalesce(f"{name}_new", name).alias(name) for name in names)
    return both.filter(differs).select(*newest, flag=flag)


def main(task: str, output: str, *paths: str) -> None:
    result, *others = (scan(path, typed=output.endswith(".parquet")) for path in paths)
    if task == "group":
        result = pl.scan_csv(*paths) if paths[0].endswith(".csv") else result
        sums = {"quantity": pl.sum("l_quantity"), "total": pl.sum("l_extendedprice").round(2)}
        result = result.group_by("l_partkey").agg(n=pl.len(), **sums).sort("l_partkey")
    elif task == "dedupe":
        result = result.unique(["l_partkey", "l_suppkey"], keep="first", maintain_order=True)
    elif task == "diff":
        result = differences(result, *others)
    elif task == "join":
        result = result.join(*others, left_on="l_orderkey", right_on="o_orderkey", coalesce=False)
    elif task == "sort":
        result = result.sort("l_shipdate")
    keeps_order = task in ("sort", "convert", "group", "dedupe")
    if output.endswith(".parquet"):
        result.sink_parquet(output, maintain_order=keeps_order)
    else:
        result.sink_csv(output, maintain_order=keeps_order)


if __name__ == "__main__":
    main(*sys.argv[1:])
