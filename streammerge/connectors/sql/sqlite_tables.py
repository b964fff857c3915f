"""What SQLite's schema says of a table. Some of it stands only in the text of the definitions."""

import re
from dataclasses import replace
from itertools import groupby
from operator import itemgetter

from streammerge.connectors.sql.columns import TableColumn
from streammerge.connectors.sql.connection import Connection
from streammerge.connectors.sql.table import Reference, Table, Unique
from streammerge.records.schema.types import Kind

# The first five are SQLite's own rules for a column's affinity, in their order.
_KINDS: tuple[tuple[str, Kind | None], ...] = (
    ("int", "int"),
    ("char|clob|text", "text"),
    ("blob", "binary"),
    ("^$|^any$", None),
    ("real|floa|doub", "float"),
    ("bool", "bool"),
    ("date.*time|stamp", "datetime"),
    ("date", "date"),
    ("time", "time"),
    ("num|dec|money", "decimal"),
)
_UNIQUES = """
    SELECT i.name, i.partial, c.name, c.coll FROM pragma_index_list(?) AS i, pragma_index_xinfo(i.name) AS c
    WHERE i."unique" AND c.key ORDER BY i.seq, c.seqno"""
_REFERENCES = """
    SELECT m.name, k.id, k.on_delete, k.on_update, m.sql LIKE '%deferred%', k."from", k."to"
    FROM sqlite_master AS m, pragma_foreign_key_list(m.name) AS k
    WHERE m.type = 'table' AND k."table" = ? COLLATE NOCASE ORDER BY m.name, k.id, k.seq"""


def described(connection: Connection, table: str) -> Table:
    query = "SELECT name, type, lower(sql) FROM sqlite_master WHERE name = ? COLLATE NOCASE AND type <> 'trigger'"
    given = table[1:-1].replace('""', '"')
    name, type, definition = next(iter(connection.fetch(query, [given])), (given, "table", ""))
    rows = connection.run(f"PRAGMA table_xinfo({table})")
    primary_key = [row[1] for row in sorted(rows, key=itemgetter(5)) if row[5]]
    indexed = connection.fetch(_UNIQUES, [name])
    collations = {column: collation for _, _, column, collation in indexed if collation.upper() != "BINARY"}
    uniques = [Unique(f"PRIMARY KEY ({', '.join(primary_key)})", primary_key)] if primary_key else []
    for (_, is_partial), parts in groupby(indexed, itemgetter(0, 1)):
        if all(names := [part[2] for part in parts]) and names != primary_key:
            uniques.append(Unique(f"UNIQUE ({', '.join(names)})", names, bool(is_partial)))
    triggers = connection.run("SELECT lower(sql) FROM sqlite_master WHERE type = 'trigger'")
    watched = " ".join(found for (sql,) in triggers for found in re.findall(r"(?s)update\s+of\s.*?\bbegin\b", sql))
    is_strict = "strict" in definition.rpartition(")")[2]
    columns = []
    for _, own, declared, _, default, _, hidden in rows:
        column = column_of(own, declared)
        may_collate = "collate" in definition or type == "view" or own in collations
        columns.append(
            replace(
                column,
                floats=column.floats and not (is_strict and declared.lower() == "any"),
                loose=may_collate and column.kind in ("text", None),
                collation=collations.get(own),
                generated=hidden > 1,
                has_default=default is not None,
                numbered=primary_key == [own] and declared.lower() == "integer",
                watched=own.lower().replace('"', '""') in watched,
            )
        )
    return Table(
        connection.quote(name),
        columns,
        primary_key,
        uniques,
        _references(connection, name, primary_key, [column.name for column in columns]),
        is_view=type == "view",
        # The table would drop the row that is in the way. But these words also overrule those of its triggers.
        on_conflict="OR ABORT" if re.search(r"conflict\s+replace", definition) else "",
    )


def _references(connection: Connection, table: str, primary_key: list[str], names: list[str]) -> list[Reference]:
    spelt, references = {name.lower(): name for name in names}, []
    for (child, _, *rules, defers), rows in groupby(connection.fetch(_REFERENCES, [table]), itemgetter(slice(5))):
        own, parents = zip(*(row[5:] for row in rows), strict=True)
        parent_columns = [spelt.get(name.lower(), name) for name in parents] if all(parents) else primary_key
        name = f"FOREIGN KEY ({', '.join(own)}) of {child}"
        if len(own) == len(parent_columns):  # else SQLite refuses every write to either table
            references.append(
                Reference(name, connection.quote(child), own, parent_columns, rules[0], rules[1], bool(defers))
            )
    return references


def has_deferred_keys(connection: Connection) -> bool:
    """It may also be true of a database that only has the word in a definition."""
    return bool(connection.run("SELECT 1 FROM sqlite_master WHERE type = 'table' AND sql LIKE '%deferred%' LIMIT 1"))


def column_of(name: str, declared: str) -> TableColumn:
    lower = declared.lower()
    kind = next((kind for pattern, kind in _KINDS if re.search(pattern, lower)), None)
    floats = kind not in ("text", "binary") and bool(lower)
    return TableColumn(name, declared, kind, scale=0 if kind == "int" else None, floats=floats, counts=kind == "bool")
