"""The functions by name. Each builder's Python signature gives the arguments that it takes."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial

from streammerge.errors import shown, suggest
from streammerge.expressions import arithmetic, choices, conversions, dates, lists, patterns, text
from streammerge.expressions.errors import Place
from streammerge.expressions.nodes import Node
from streammerge.messages import say

FUNCTIONS: dict[str, Callable[..., Node]] = {
    "nvl": choices.nvl,
    "coalesce": choices.nvl,
    "nullif": choices.null_if,
    "least": partial(choices.extreme, "<="),
    "greatest": partial(choices.extreme, ">="),
    "iif": choices.iif,
    "case": choices.case,
    "concat": text.concat,
    "upper": text.upper,
    "lower": text.lower,
    "trim": text.trim,
    "length": text.length,
    "left": text.left,
    "right": text.right,
    "substr": text.substr,
    "replace": text.replace,
    "contains": partial(text.holds, "match_substring", str.__contains__),
    "startsWith": partial(text.holds, "starts_with", str.startswith),
    "endsWith": partial(text.holds, "ends_with", str.endswith),
    "matches": patterns.matches,
    "extract": patterns.extract,
    "split": lists.split,
    "abs": arithmetic.absolute,
    "round": arithmetic.round_to,
    "floor": partial(arithmetic.to_whole, "floor"),
    "ceil": partial(arithmetic.to_whole, "ceil"),
    "toString": text.to_string,
    "toInteger": conversions.to_integer,
    "toLong": conversions.to_integer,
    "toFloat": conversions.to_float,
    "toDate": partial(conversions.to_moment, "date"),
    "toDateTime": partial(conversions.to_moment, "datetime"),
    "dateAdd": dates.date_add,
    "dateDiff": dates.date_diff,
    "datePart": dates.date_part,
    "dateTrunc": dates.date_trunc,
}
AGGREGATES = "count", "countDistinct", "sum", "avg", "min", "max", "first", "last"
# What other languages call a function, in lower case and without underscores, and how it is written here.
_ELSEWHERE = {
    "ifnull isnull fillna fillnull": "coalesce(a, b)",
    "if ifelse": "iif(condition, a, b)",
    "substring mid": "substr(s, from, length), which counts from 0",
    "len charlength strlen size": "length(s)",
    "ucase toupper touppercase": "upper(s)",
    "lcase tolower tolowercase": "lower(s)",
    "strip btrim": "trim(s)",
    "instr strpos position charindex indexof find includes": "contains(s, part)",
    "regexpextract regexpsubstr regexextract": "extract(regex, s)",
    "regexplike regexpmatches regexpfullmatch regexmatch rlike match": "matches(regex, s)",
    "splitpart stringsplit strsplit": "split(s, separator)[0]",
    "ceiling": "ceil(x)",
    "mod": "a % b",
    "int integer trunc": "toInteger(x)",
    "float double tonumber": "cast(x as decimal), or toFloat(x)",
    "str string tochar": "toString(x)",
    "convert trycast": "cast(x as TYPE)",
    "date strptime parsedate strtodate": "toDate(x, format)",
    "timestamp totimestamp": "toDateTime(x, format)",
    "year month week day hour minute second": "datePart(d, 'year'), or another unit",
    "timebucket datebin": "dateTrunc(d, unit)",
    "strftime dateformat formatdate": "a type after the column's name, as in 'day:date(%d/%m/%Y)=d'",
    "mean average": "avg(x)",
    "total": "sum(x)",
    "nunique uniq distinctcount approxcountdistinct": "countDistinct(x)",
    "anyvalue firstvalue argmin minby": "first(x)",
    "lastvalue argmax maxby": "last(x)",
}
_BY_LOWER_NAME = {name.lower(): name for name in FUNCTIONS}


def find(place: Place, name: str) -> str:
    """The function's own spelling of its name."""
    if known := _BY_LOWER_NAME.get(name.lower()):
        return known
    if name.lower() in map(str.lower, AGGREGATES):
        others = {"min": " For the smaller of two values, use least.", "max": " For the larger of two, use greatest."}
        remedy = say("Use it in a {--column} of group, and not inside another aggregate.")
        raise place.refusal(f"{name} is an aggregate, and cannot stand here.", remedy + others.get(name.lower(), ""))
    bare = name.lower().replace("_", "")
    nearest = next((f"Use {ours}." for theirs, ours in _ELSEWHERE.items() if bare in theirs.split()), None)
    remedy = nearest or suggest(bare, [*FUNCTIONS, *AGGREGATES], "functions")
    raise place.refusal(f"there is no function {shown(name)}.", remedy)


def call(place: Place, name: str, arguments: Sequence[Node]) -> Node:
    signature = inspect.signature(FUNCTIONS[name])
    try:
        signature.bind(place, *arguments)
    except TypeError:
        words = [
            "..." if each.kind is each.VAR_POSITIONAL else each.name if each.default else f"[{each.name}]"
            for each in list(signature.parameters.values())[1:]
        ]
        given = f"{len(arguments)} argument{'s' * (len(arguments) != 1)}"
        raise place.refusal(f"{name} cannot take {given}.", f"Write {name}({', '.join(words)}).") from None
    return FUNCTIONS[name](place, *arguments)
