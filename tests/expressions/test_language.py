"""Every operator and function, on one record. Results are JSON, which shows both text and type."""

import pytest

from tests.expressions.sides import Input, csv, evaluate, jsons

RECORD = {
    "qty": "3",
    "price": "0.10",
    "rate": "1.5e0",
    "name": "Ana",
    "zip": "007",
    "ok": "true",
    "day": "2024-01-31",
    "at": "2024-01-31T23:30:00.123456789",
    "clock": "09:30:05",
    "last name": "Berg",
    "a]b": "x",
    "order": "7",
    "none": None,
    "no_text": None,
    "no_int": None,
}
ONE = Input(csv({name: [cell] for name, cell in RECORD.items()}), {"no_text": "text", "no_int": "int"})

CASES = r"""
name like 'A%' => true
name like 'a%' => false
name ILIKE 'a_A' => true
name not like '%n%' => false
'a.b' like 'a.b' and 'axb' not like 'a.b' and 'a\b' like 'a\b' => true
'50%' like '%!%' escape '!' and '50' not like '%!%' escape '!' => true
no_text like '%' => null
'Anab' like name + '_' => true
qty between 3 and 4 and price not between 0.11 and 1 => true
day between '2024-01-01' and '2024-01-30' => false
qty between null and 2 => false
case when qty > 3 then 'many' when qty > 1 then 'some' else 'one' end => "some"
CASE WHEN not ok THEN 1 END => null
case qty when 2 then 'two' when 3 then 'three' end => "three"
case when case when ok then false end then 1 else 2 end + 1 => 3
coalesce(no_text, zip) => "007"
nullif(qty, 3) => null
nullif(name, 'x') => "Ana"
least(qty, price, no_int) => 0.10
greatest(no_int, 2, qty, 2.5) => 3
greatest(day, '2024-02-01') => "2024-02-01"
least(no_int, null) => null
cast(qty as text) => "3"
cast(zip as INTEGER) => 7
cast('2.5' as int) => 3
cast(price as decimal(10, 1)) => 0.1
cast(rate as numeric) => 1.5
cast(qty as double precision) => 3.0
cast('1.234,5' as decimal(,)) => 1234.5
cast(at as date) => "2024-01-31"
cast('31/01/2024' as date(%d/%m/%Y)) => "2024-01-31"
cast('TRUE' as boolean) => true
cast(qty > 1 as int) => 1
cast(name as varchar(20)) => "Ana"
contains(name, 'n') and startsWith(name, 'An') and endsWith(name, right(name, 2)) => true
contains(name, no_text) => null
extract('([a-z])(a)', name) => "n"
extract('[(]?(?:A)(?P<rest>.+)', name) => "na"
extract('[0-9]+', 'a12b') => "12"
extract('x(.)', name) => null
split('a,"b",', ',') => ["a","\"b\"",""]
split([last name], 'r')[1] => "g"
split(name, 'n')[2] => null
length(split(name, 'n')) => 2
split(no_text, ',') => null
dateTrunc(at, 'minute') => "2024-01-31T23:30:00"
dateTrunc(at, 'week') => "2024-01-29T00:00:00"
dateTrunc(day, 'year') => "2024-01-01"
42 => 42
-1.50 => -1.50
007 => 7
.5 => 0.5
1e3 => 1000.0
- -2 => 2
-0 => 0
'it''s' => "it's"
"say ""hi"" now" => "say \"hi\" now"
'' => ""
TRUE => true
Null => null
IN_A.NAME => "Ana"
in_left.name => "Ana"
in_a.[last name] => "Berg"
[a]]b] => "x"
order + 1 => 8
(zip) => "007"
1 + 2 * 3 => 7
(1 + 2) * 3 => 9
10 - 3 - 2 => 5
2 * (3 - 1 - 1) * (4 + 1 + 1) - 1 => 11
-qty * 2 => -6
price * qty => 0.30
price * price => 0.0100
price + 1.005 => 1.105
0.1 + 0.2 => 0.3
price - 0.10 => 0.00
price - 1 => -0.90
9223372036854775807 + 1 => 9223372036854775808
-9223372036854775808 * -1 => 9223372036854775808
4294967296 * 4294967296 => 18446744073709551616
99999999999999999999999999999999999998 + 1 => 99999999999999999999999999999999999999
rate * 2 => 3.0
-rate => -1.5
7 / 2 => 3.5
6 / qty => 2.0
0.3 / 0.1 => 3.0
0 / -1 => 0.0
7 div 2 => 3
-7 DIV 2 => -3
7.5 div 2.5 => 3
-7 % 2 => -1
7 % -2 => 1
7.50 % 2 => 1.50
1 / 0 => null
rate / 0 => null
1 div 0.0 => null
1 % 0 => null
qty + no_int => null
qty * none => null
null + 1 => null
null + null => null
name + ' ' + [last name] => "Ana Berg"
name + no_text => "Ana"
name + null => "Ana"
no_text + no_text => ""
'#' + qty => "#3"
name + 1 => "Ana1"
1 + 2 + 'a' + 1 + 2 => "3a12"
name + ' ' + price => "Ana 0.10"
name + day => "Ana2024-01-31"
qty = 3.0 => true
qty == 4 => false
qty <> 4 => true
qty != 3 => false
qty < 10 => true
qty <= 3 => true
price > 0.1 => false
price >= 0.1 => true
rate > qty => false
9007199254740993 > 9007199254740992 => true
'Z' < 'a' => true
zip = '007' => true
ok = true => true
qty = null => null
null = null => null
day < '2024-02-01' => true
day < at => true
day = '2024-01-31T00:00:00' => true
at > '2024-01-31T23:30:00.123456788' => true
at < '2024-02-01T00:00:00+01:00' => false
at > '1600-01-01' and at < '9999-12-31' => true
clock > '09:30' => true
none is null => true
'' is null => true
' ' is null => false
qty IS NOT NULL => true
qty = null is null => true
qty in (1, 2, 3.0) => true
qty not in (1, 2) => true
qty in (1, null) => null
qty in (3, null) => true
qty not in (1, null) => null
no_int in (1) => null
name in ('Bo', 'Ana') => true
day in ('2024-01-31') => true
not ok => false
not null => null
not qty = 4 => true
not false and false => false
null and false => false
null and true => null
true and null => null
null or true => true
false or null => null
true xor true => false
true xor null => null
true xor true and false => true
true or true xor true => true
nvl(none, no_text, zip) => "007"
NVL('', 'b') => "b"
nvl(none, '') => ""
nvl(no_int, price) => 0.10
nvl(no_int, 'n/a') => "n/a"
nvl(no_int, 2) * price => 0.20
nvl(day, '1600-01-01') < at => true
iif(qty > 2, price, 1) => 0.10
iif(null, 1, 2) => 2
iif(ok, false, true) => false
case(qty = 1, 'a', qty = 3, 'b', 'c') => "b"
case(qty = 1, 'a', 'c') => "c"
case(qty = 1, 'a') => null
concat(zip, qty, none, ok, price * 2) => "0073true0.20"
upper('straße é') => "STRASSE É"
lower('ÀB') => "àb"
upper(none) => null
trim('  a b ') => "a b"
length('né😀') => 3
length(price) => 4
length(none) => null
left('né😀x', 3) => "né😀"
left(name, 9) => "Ana"
left(name, 0) => ""
left(name, -1) => "An"
left(name, null) => null
left('', 1) => ""
right(name, 2) => "na"
right(name, 0) => ""
right(name, 99999999999999999999999) => "Ana"
right(name, -1) => "na"
substr('abcdef', 1, 3) => "bcd"
substr('abcdef', 4) => "ef"
substr('abcdef', -2, 1) => "e"
substr('abcdef', 9, 1) => ""
substr('abcdef', 1, -1) => ""
substr(none, 0, 1) => null
replace('a.b.c', '.', '\') => "a\\b\\c"
replace(name, '', 'x') => "Ana"
replace('Ana Berg', name, zip) => "007 Berg"
replace(name, 'A', null) => null
matches('[0-9]+', zip) => true
matches('0|7', zip) => false
matches('(?i)a.a', name) => true
matches('.', 'é') => true
matches(name, 'Ana') => true
matches(null, name) => null
matches('a', none) => null
abs(-1.50) => 1.50
abs(-rate) => 1.5
round(2.5) => 3
round(-2.5) => -3
round(-0.4) => 0
round(2.675, 2) => 2.68
round(2.675e0, 2) => 2.68
round(1.5, 3) => 1.500
round(10 / 3, 2) => 3.33
round(1250, -2) => 1300
round(1.23456, qty) => 1.235
round(1.5, null) => null
round(1e-300) => 0
floor(-1.01) => -2
floor(rate) => 1
ceil(1.01) => 2
ceil(-0.5) => 0
toString(price) => "0.10"
toString(qty > 1) => "true"
toString(none) => null
toInteger(zip) => 7
toInteger(' +12 ') => 12
toInteger(-2.7) => -2
toInteger('') => null
toLong('12345678901234567890') => 12345678901234567890
toFloat(zip) => 7.0
toFloat(price) => 0.1
toDate('2024-02-29') => "2024-02-29"
toDate('31/01/1600', '%d/%m/%Y') => "1600-01-31"
toDate(20240131, '%Y%m%d') => "2024-01-31"
toDate(at) => "2024-01-31"
toDateTime(day) => "2024-01-31T00:00:00"
toDateTime('2024-01-31 10:00+02:00') => "2024-01-31T08:00:00Z"
toDateTime('9999-12-31T23:59:59.999999999') => "9999-12-31T23:59:59.999999999"
dateAdd(day, 1, 'day') => "2024-02-01"
dateAdd(day, 1, 'MONTH') => "2024-02-29"
dateAdd(day, -2, 'weeks') => "2024-01-17"
dateAdd('2024-02-29', 1, 'year') => "2025-02-28"
dateAdd(day, 90, 'minute') => "2024-01-31T01:30:00"
dateAdd(at, 1, 'hour') => "2024-02-01T00:30:00.123456789"
dateAdd(at, -424, 'year') => "1600-01-31T23:30:00.123456789"
dateAdd('1600-01-01T00:00:00.5Z', -1, 'second') => "1599-12-31T23:59:59.5Z"
dateAdd('0100-01-01', 1, 'day') => "0100-01-02"
dateAdd(day, null, 'day') => null
dateAdd(none, 1, 'day') => null
dateDiff(day, '2024-03-01', 'day') => 30
dateDiff(day, at, 'day') => 0
dateDiff(at, day, 'hour') => -23
dateDiff(day, '2024-02-28', 'month') => 0
dateDiff(day, '2024-02-29', 'month') => 1
dateDiff(day, '2023-02-01', 'year') => 0
dateDiff(day, '2023-01-31', 'year') => -1
dateDiff(at, '2024-01-31T23:30:01.123456788', 'second') => 0
dateDiff('1600-01-01', '9999-12-31', 'day') => 3068036
dateDiff(day, none, 'day') => null
datePart(at, 'year') => 2024
datePart(at, 'month') => 1
datePart('2021-01-03', 'week') => 53
datePart(day, 'day') => 31
datePart(at, 'hour') => 23
datePart('1600-01-01T01:02:03', 'minute') => 2
datePart(clock, 'second') => 5
"""
TABLE = [line.split(" => ") for line in CASES.strip().splitlines()]


@pytest.mark.parametrize(("expression", "expected"), TABLE)
def test_result(expression: str, expected: str) -> None:
    assert jsons(f"x={expression}", ONE) == [expected]


@pytest.mark.parametrize("expression", [expression for expression, _ in TABLE])
def test_a_branch_that_no_record_takes(expression: str) -> None:
    assert jsons(f"x=iif(false, {expression}, null)", ONE) == ["null"]


@pytest.mark.parametrize(
    ("expression", "kind"),
    [
        ("qty + 1", "int"),
        ("qty * price", "decimal"),
        ("qty * rate", "float"),
        ("qty / 1", "float"),
        ("price div 1", "int"),
        ("round(rate)", "int"),
        ("round(rate, 2)", "decimal"),
        ("nvl(qty, price)", "decimal"),
        ("nvl(qty, name)", "text"),
        ("nvl(day, at)", "datetime"),
        ("nvl(day, '1600-01-01')", "date"),
        ("dateAdd(day, 1, 'day')", "date"),
        ("dateAdd(day, 1, 'hour')", "datetime"),
        ("qty > 1", "bool"),
        ("none", None),
    ],
)
def test_result_type(expression: str, kind: str | None) -> None:
    type = evaluate(f"x={expression}", ONE).type
    assert (type and type.kind) == kind


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ("x:string=qty", '"3"'),
        ("x:text=price * 2", '"0.20"'),
        ("x:int=6 / 3", "2"),
        ("x:int=price * 20", "2"),
        ("x:int=zip", "7"),
        ("x:long='12'", "12"),
        ("x:int=none", "null"),
        ("x:int=''", "null"),
        ("x:decimal=price", "0.10"),
        ("x:decimal=1e-7", "0.0000001"),
        ("x:decimal(,)=price", "0.10"),
        ("x:float=price", "0.10"),
        ("x:float=rate", "1.5e0"),
        ("x:bool='true'", "true"),
        ("x:boolean=qty > 1", "true"),
        ("x:day=at", '"2024-01-31"'),
        ("x:datetime=day", '"2024-01-31T00:00:00"'),
        ("x:date(%d/%m/%Y)=day", '"31/01/2024"'),
        ("x:date(%d/%m/%Y)='01/02/2024'", '"01/02/2024"'),
        ("x:time(%H.%M)=clock", '"09.30"'),
    ],
)
def test_declared_type(column: str, expected: str) -> None:
    assert jsons(column, ONE) == [expected]


def test_the_words_of_sql_are_not_reserved():
    names = ["end", "case", "when", "like", "between", "cast", "as", "distinct", "then", "else", "escape"]
    input = Input(csv({name: ["1"] for name in names}))
    assert jsons("x=" + " + ".join(names), input) == ["11"]
    assert jsons("x=case when when = case then then else else end", input) == ["1"]
    assert jsons("x=case between end and between and like like as", input) == ["true"]


def test_a_wildcard_matches_a_line_break():
    assert jsons("x=t like 'a_b' and t like '%b' and matches('a.*', t)", Input(csv({"t": ["a\nb"]}))) == ["true"]


def test_periods_follow_the_wall_clock():
    times = ["2024-10-27T00:30:00Z", "2024-10-27T01:30:00Z"]  # both are 02:30 in Berlin
    input = Input(csv({"t": times}), zone="Europe/Berlin")
    assert jsons("x=dateTrunc(t, 'hour')", input) == ['"2024-10-27T02:00:00+02:00"', '"2024-10-27T02:00:00+01:00"']
    assert jsons("x=dateTrunc(t, 'day')", input) == ['"2024-10-27T00:00:00+02:00"'] * 2
