"""Exit with 0 if two files hold the same records: python -m benchmarks.same_records AGREEMENT A B.

CSV cells compare as text and JSON values by value, whatever their quoting and spacing. Under the agreement
"values", cells compare by value too, so that 1.50 is 1.5. Under "lines of orders", they are TPC-H's in any order,
and each column compares in the type that the first file gives it.
"""

import sys
from typing import Any

import pyarrow as pa
from pyarrow import csv, json, parquet


def read(path: str, agreement: str) -> Any:
    if agreement == "lines of orders":
        table = parquet.read_table(path) if path.endswith(".parquet") else csv.read_csv(path)
        exact = (field.with_type(pa.string()) if pa.types.is_decimal(field.type) else field for field in table.schema)
        rounded = (
            field.with_type(pa.float64()) if pa.types.is_decimal(field.type) else field for field in table.schema
        )
        table = table.cast(pa.schema(exact)).cast(pa.schema(rounded))
        return table.sort_by([("l_orderkey", "ascending"), ("l_linenumber", "ascending")])
    if path.endswith(".jsonl"):
        table = json.read_json(path)
    elif agreement == "values":
        table = csv.read_csv(path)
    else:
        with csv.open_csv(path) as start:
            as_text = dict.fromkeys(start.schema.names, pa.large_string())
        table = csv.read_csv(path, convert_options=csv.ConvertOptions(column_types=as_text))
    return (
        table.sort_by([(name, "ascending") for name in table.column_names[:2]]) if agreement == "any order" else table
    )


a, b = (read(path, sys.argv[1]) for path in sys.argv[2:])
sys.exit(not a.equals(b.cast(a.schema) if sys.argv[1] == "lines of orders" else b))
