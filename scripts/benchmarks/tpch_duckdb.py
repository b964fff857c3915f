"""The TPC-H jobs in DuckDB: python -m benchmarks.tpch_duckdb TASK OUTPUT INPUT...

From CSV to CSV it reads text, but for the integer keys. It keeps an order only where the job is to make one.
"""

import sys

import duckdb

KEY = "l_orderkey", "l_linenumber"


def scan(path: str, *, typed: bool) -> str:
    if path.endswith(".parquet") or typed:
        return f"'{path}'"
    keys = ["o_orderkey"] if "orders" in path.rpartition("/")[2] else KEY
    return f"read_csv('{path}', header=true, all_varchar=true, types={dict.fromkeys(keys, 'BIGINT')})"


def query(task: str, a: str, b: str = "") -> str:
    if task == "group":
        sums = "count(*) as n, sum(l_quantity) as quantity, round(sum(l_extendedprice), 2) as total"
        return f"select l_partkey, {sums} from {a} group by 1 order by 1"
    if task == "join":
        return f"from {a} join {b} on l_orderkey = o_orderkey"
    if task != "diff":
        return f"from {a} order by l_shipdate" if task == "sort" else f"from {a}"
    names = duckdb.sql(f"from {a}").columns
    newest = ", ".join(f"coalesce(b.{name}, a.{name}) as {name}" for name in names)
    differs = " or ".join(f"a.{name} is distinct from b.{name}" for name in names if name not in KEY)
    flag = "case when b.l_tax is null then 'deleted' when a.l_tax is null then 'new' else 'changed' end"
    return f"select {newest}, {flag} as flag from {a} a full join {b} b using ({', '.join(KEY)}) where {differs}"


def main(task: str, output: str, *paths: str) -> None:
    duckdb.execute(f"set preserve_insertion_order = {task in ('sort', 'convert', 'group')}")
    tables = (scan(path, typed=task == "group" or output.endswith(".parquet")) for path in paths)
    duckdb.execute(f"copy ({query(task, *tables)}) to '{output}'")


main(*sys.argv[1:])
