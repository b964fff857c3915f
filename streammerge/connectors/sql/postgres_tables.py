"""What PostgreSQL's catalogue says of a table."""

from dataclasses import replace
from typing import Any

from streammerge.connectors.sql.columns import TableColumn, declared_column
from streammerge.connectors.sql.connection import Connection
from streammerge.connectors.sql.table import Reference, Table, Unique

_TABLE = """
    SELECT oid::regclass::text, relkind IN ('r', 'p') AND NOT (relhasrules OR relrowsecurity), scale(0::money::numeric),
        relkind = 'v' OR (relkind = 'r' AND oid IN (SELECT inhparent FROM pg_inherits))
    FROM pg_class WHERE oid = $1::regclass"""
# A domain counts as the type that it is made from, and an array has the category of its elements.
_COLUMNS = """
    WITH RECURSIVE types(number, type, sizes) AS (
        SELECT attnum, atttypid, atttypmod FROM pg_attribute
        WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped
        UNION ALL SELECT number, typbasetype, typtypmod FROM types JOIN pg_type ON oid = type WHERE typtype = 'd')
    SELECT a.attname, format_type(type, sizes), format_type(type, -1), t.typnamespace = 'pg_catalog'::regnamespace,
        coalesce(e.typcategory, t.typcategory), coalesce(NOT c.collisdeterministic, false), a.attgenerated <> '',
        coalesce(
            pg_get_serial_sequence(a.attrelid::regclass::text, a.attname),
            substring(pg_get_expr(d.adbin, d.adrelid) FROM $$^nextval[(]'([^']*)'::regclass[)]$$)),
        a.attname IN (SELECT attname FROM pg_trigger JOIN pg_attribute ON attrelid = tgrelid AND attnum = ANY(tgattr)),
        a.atthasdef
    FROM types JOIN pg_attribute a ON a.attrelid = $1::regclass AND a.attnum = number
    JOIN pg_type t ON t.oid = type AND t.typtype <> 'd'
    LEFT JOIN pg_type e ON e.oid = t.typelem AND t.typcategory = 'A'
    LEFT JOIN pg_collation c ON c.oid = a.attcollation
    LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = number
    ORDER BY number"""
_NAMES = """ARRAY(
    SELECT attname::text FROM unnest({1}) WITH ORDINALITY AS k(number, place)
    JOIN pg_attribute ON attrelid = {0} AND attnum = number ORDER BY place)"""
_UNIQUES = f"""
    SELECT indisprimary, indexrelid::regclass::text, {_NAMES.format("indrelid", "indkey[:indnkeyatts - 1]")},
        indpred IS NOT NULL OR NOT indisvalid, NOT indimmediate
    FROM pg_index WHERE indrelid = $1::regclass AND indisunique AND indexprs IS NULL"""
_ACTION = "CASE {} WHEN 'a' THEN 'NO ACTION' WHEN 'r' THEN 'RESTRICT' WHEN 'c' THEN 'CASCADE' ELSE 'SET' END"
_REFERENCES = f"""
    SELECT conname, conrelid::regclass::text, {_NAMES.format("conrelid", "conkey")},
        {_NAMES.format("confrelid", "confkey")},
        {_ACTION.format("confdeltype")}, {_ACTION.format("confupdtype")}, condeferrable, row_security_active(conrelid)
    FROM pg_constraint AS own WHERE confrelid = $1::regclass AND contype = 'f'
    AND NOT EXISTS (SELECT FROM pg_constraint WHERE oid = own.conparentid AND confrelid = own.confrelid)"""
_BELOW_MICROSECONDS, _OFFSET = r"\.[0-9]{6}0*[1-9]", r":[0-9]{2}(?:\.[0-9]+)? ?[-+A-Za-z]"
_LOSSES = {  # in the arrays and ranges of times
    **dict.fromkeys(("date[]", "daterange", "datemultirange"), ":"),
    **dict.fromkeys(
        ("timestamp without time zone[]", "time without time zone[]", "tsrange", "tsmultirange"),
        f"{_BELOW_MICROSECONDS}|{_OFFSET}",
    ),
    **dict.fromkeys(("tstzrange", "tstzmultirange"), _BELOW_MICROSECONDS),
}


def described(connection: Connection, table: str) -> Table:
    ((id, takes_copy, money_scale, is_view),) = connection.fetch(_TABLE, [table])
    columns, uniques = connection.fetch(_COLUMNS, [table]), connection.fetch(_UNIQUES, [table])
    return Table(
        id,
        [_column(row, money_scale) for row in columns],
        next((names for is_primary, _, names, *_ in uniques if is_primary), []),
        [Unique(*row[1:]) for row in uniques],
        [Reference(*row) for row in connection.fetch(_REFERENCES, [table])],
        takes_copy=takes_copy,
        is_view=is_view,
    )


def _column(row: Any, money_scale: int) -> TableColumn:
    name, declared, base, is_built_in, category, is_loose, is_generated, sequence, is_watched, has_default = row
    column = declared_column(name, declared) if is_built_in else TableColumn(name, declared, returns="text", loose=True)
    if column.returns and not column.usual:
        column = _by_category(column, base, category)
    if base in ("money", "money[]"):
        column, base = replace(column, scale=money_scale), f"{base.replace('money', 'numeric')}::{base}"
    return replace(
        column,
        cast=base,
        loose=column.loose or is_loose,
        generated=is_generated,
        numbered=bool(sequence),
        sequence=sequence,
        watched=is_watched,
        has_default=has_default,
    )


def _by_category(column: TableColumn, base: str, category: str) -> TableColumn:
    """Strings and characters are S and Z, numbers N, composites C, shapes G, times D, spans T and extensions U."""
    column = replace(column, is_sized=column.declared != base and category != "U", returns="meaning")
    if category in "SZ" and not base.endswith("[]"):
        return replace(column, returns="text")
    if category in "SZNCG":
        return replace(column, returns="words")
    return replace(column, loses=_LOSSES.get(base, _BELOW_MICROSECONDS if category in "DT" else None))
