"""What the catalogue of MySQL or MariaDB says of a table."""

import re
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from typing import Any

from streammerge.connectors.sql.columns import TableColumn, declared_column
from streammerge.connectors.sql.connection import Connection
from streammerge.connectors.sql.table import Reference, Table, Unique

_IS_THE_TABLE = "table_schema = coalesce(%s, database()) AND table_name = %s"
_REFERENCES = """
    SELECT k.table_schema, k.table_name, k.constraint_name, r.delete_rule, r.update_rule,
        k.column_name, k.referenced_column_name
    FROM information_schema.key_column_usage AS k JOIN information_schema.referential_constraints AS r
    ON r.constraint_schema = k.table_schema AND r.table_name = k.table_name AND r.constraint_name = k.constraint_name
    WHERE k.referenced_table_schema = %s AND CAST(k.referenced_table_name AS BINARY) = %s
    ORDER BY 1, 2, 3, k.ordinal_position"""


def described(connection: Connection, table: str) -> Table:
    def id_of(*parts: str) -> str:
        return ".".join(map(connection.quote, parts))

    columns = [_with_details(row) for row in connection.run(f"SHOW FULL COLUMNS FROM {table}")]
    names = f"SELECT table_schema, table_name, table_type FROM information_schema.tables WHERE {_IS_THE_TABLE}"
    *place, kind = connection.fetch(names, _parts(table))[0]
    indexes = (row for row in connection.run(f"SHOW INDEX FROM {table}") if not int(row[1]))
    uniques = [Unique(name, [row[4] for row in rows]) for name, rows in groupby(indexes, itemgetter(2))]
    references = []
    for (schema, child, name, *rules), rows in groupby(connection.fetch(_REFERENCES, place), itemgetter(slice(5))):
        own, parents = zip(*(row[5:] for row in rows), strict=True)
        references.append(Reference(name, id_of(schema, child), own, parents, *rules))
    primary_key = next((each.columns for each in uniques if each.name == "PRIMARY"), [])
    uniques = [each for each in uniques if all(each.columns)]
    return Table(id_of(*place), columns, primary_key, uniques, references, is_view=kind == "VIEW")


def has_transactions(connection: Connection, table: str) -> bool:
    """Of a view, that is whether the tables in its definition have."""
    definition = connection.fetch(
        f"SELECT view_definition FROM information_schema.views WHERE {_IS_THE_TABLE}", _parts(table)
    )
    is_meant = "INSTR(%s, CONCAT('`', table_schema, '`.`', table_name, '`'))" if definition else _IS_THE_TABLE
    engines = f"SELECT engine FROM information_schema.tables WHERE {is_meant}"
    query = f"SELECT 1 FROM information_schema.engines WHERE transactions <> 'YES' AND engine IN ({engines})"
    return not connection.fetch(query, definition[0] if definition else _parts(table))


def _parts(table: str) -> list[str | None]:
    """The schema and the name of a table, from its name in SQL."""
    quoted = re.findall(r"""`(?:[^`]|``)*`|"(?:[^"]|"")*"|\w+""", table)
    parts = [each[1:-1].replace(each[0] * 2, each[0]) if each[0] in '`"' else each for each in quoted]
    return [None, *parts][-2:]


def _with_details(row: Any) -> TableColumn:
    name, declared, collation, _, _, default, extra, *_ = row
    column, extra = column_of(name, declared), extra.lower()
    is_exact = not collation or collation.endswith(("nopad_bin", "0900_bin")) or column.pattern
    return replace(
        column,
        loose=column.loose or not is_exact,
        generated=bool(re.search("(virtual|stored) generated", extra)),
        numbered="auto_increment" in extra,
        has_default=default is not None,
        stamps="on update" in extra,
    )


def column_of(name: str, declared: str) -> TableColumn:
    column = declared_column(name, declared.partition(" /*")[0])
    if declared in ("tinyint(1)", "bit(1)"):
        return TableColumn(name, declared, "bool", counts=column.word == "tinyint")
    if column.word == "enum":  # which would take another letter case, or a number
        choices = (
            choice.replace("''", "'").replace("\\\\", "\\") for choice in re.findall("'((?:[^']|'')*)'", declared)
        )
        pattern = "|".join(re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", choice) for choice in choices)
        return TableColumn(name, declared, pattern=pattern)
    if column.word in ("set", "tinytext"):
        return replace(column, returns="words" if column.word == "set" else "text")
    if column.word == "year":  # which would take 24 for 2024
        return replace(column, pattern="0|[0-9]{4}")
    if column.word == "bit":
        return TableColumn(name, declared, "int", scale=0)
    if column.kind in ("time", "datetime"):
        return replace(column, scale=column.scale if "(" in declared else 0, zoned=column.word == "timestamp")
    return column
