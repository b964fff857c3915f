"""The grammar of expressions, and the limits that keep their trees shallow enough to recurse over."""

import re
from collections.abc import Collection
from functools import cache
from importlib.util import cache_from_source

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken

from streammerge.errors import shown
from streammerge.expressions.errors import Place

MAX_LENGTH = 20_000
MAX_DEPTH = 64

# A run of operators of one precedence is one flat `chain`, so its length costs no depth. The lexer looks only for
# what the parser can take, so a field may be called `end`. `case` and `distinct` are keywords only before an operand.
_GRAMMAR = r"""
?start: either
?either: exclusive | exclusive (OR exclusive)+ -> chain
?exclusive: both | both (XOR both)+ -> chain
?both: negation | negation (AND negation)+ -> chain
?negation: member | NOT negation -> prefix
?member: nullness
       | nullness [NOT] "in"i "(" either ("," either)* ")" -> member_of
       | nullness [NOT] LIKE nullness (_ESCAPE nullness)? -> like
       | nullness [NOT] _BETWEEN nullness AND nullness -> between
?nullness: comparison | comparison "is"i [NOT] NULL -> is_null
?comparison: sum | sum COMPARE sum -> chain
?sum: product | product (SIGN product)+ -> chain
?product: signed | signed ((TIMES | DIV) signed)+ -> chain
?signed: atom | SIGN signed -> prefix
?atom: (NUMBER | TEXT | TRUE | FALSE | NULL) -> literal
     | (NAME | BRACKETED) ("." (NAME | BRACKETED) | INDEX)* -> field
     | NAME "(" (STAR | DISTINCT? either ("," either)*)? ")" INDEX* -> call
     | NAME "(" either _AS TYPE ")" -> cast
     | _CASE _branches _END -> case
     | _CASE either _branches _END -> case_of
     | "(" either ")" -> group
_branches: (_WHEN either _THEN either)+ (_ELSE either)?

OR: "or"i
XOR: "xor"i
AND: "and"i
NOT: "not"i
DIV: "div"i
NULL: "null"i
TRUE: "true"i
FALSE: "false"i
LIKE: /i?like\b/i
_ESCAPE: /escape\b/i
_BETWEEN: /between\b/i
_CASE.2: /case\b(?=OPERAND|\s*\([^(),]*\)|\s+end\s+when\b)/i
DISTINCT.2: /distinct\b(?=OPERAND|\s*\()/i
_WHEN.2: /when\b/i
_THEN: /then\b/i
_ELSE: /else\b/i
_END: /end\b/i
_AS: /as\b/i
TYPE: /\w+(\s+precision)?(\s*\([^()]*\))?/i
STAR: "*"
COMPARE: /==|<>|!=|<=|>=|[=<>]/
SIGN: /[+-]/
TIMES: /[*\/%]/
NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?(?!\w)/
TEXT: /'([^']|'')*'|"([^"]|"")*"/
NAME: /[^\W0-9]\w*/
BRACKETED: /\[([^\]]|\]\])+\]/
INDEX: /\[[0-9]+\]/
%ignore /\s+/
""".replace("OPERAND", r"""\s+(?!(?:and|x?or|not|is|in|div|i?like|escape|between|then|else|end|as)\b)[\w'"\[]""")

_HINTS = {
    "'": "Close the quote; to include a quote in text, double it.",
    '"': "Close the quote; to include a quote in text, double it.",
    "[": "Close the bracket, as in in_a.[last name].",
    "&": "Write and for logic, or + to join text.",
    "|": "Write or for logic, or + to join text.",
    ":": "To convert a value, write cast(x as int).",
    "!": "Write not, or != to compare.",
}
_WORDS = {"from": "For a part of a date, write datePart(d, 'year').", "with": "Write cast(x as datetime)."}
_NAMES = "A field name with spaces or signs goes in brackets, as in in_a.[last name]."


@cache
def _parser() -> Lark:
    """Its tables take 60 ms to make, so they are kept beside this module's bytecode if that can be written."""
    return Lark(_GRAMMAR, parser="lalr", propagate_positions=True, cache=f"{cache_from_source(__file__)}.lark")


_QUOTED_OR_COMMENT = re.compile(r"""'[^']*'|"[^"]*"|\[[^\]]*\]|(--\s)""")


def parse(column: str | None, expression: str) -> Tree[Token]:
    def at(start: int, length: int = 1) -> Place:
        return Place(column, expression, start, start + length)

    if len(expression) > MAX_LENGTH:
        raise at(MAX_LENGTH).refusal(f"the expression is longer than {MAX_LENGTH:,} characters.", "Shorten it.")
    try:
        expression.encode()
        tree = _parser().parse(expression)
    except UnicodeEncodeError as error:
        raise at(error.start).refusal("the expression is not valid UTF-8.") from None
    except UnexpectedCharacters as error:
        problem = f"{shown(error.char)} is not expected here."
        raise at(error.pos_in_stream or 0).refusal(problem, _HINTS.get(error.char, _NAMES)) from None
    except UnexpectedToken as error:
        if error.token.type == "$END":
            remedy = "Look for a missing value or closing bracket."
            raise at(len(expression)).refusal("the expression ends too soon.", remedy) from None
        place = at(error.token.start_pos or 0, len(error.token))
        hint = _WORDS.get(error.token.lower(), _NAMES) if error.token.isidentifier() else ""
        raise place.refusal(f"{place} is not expected here.", hint) from None
    if comment := next((found for found in _QUOTED_OR_COMMENT.finditer(expression) if found[1]), None):
        raise at(comment.start(), 2).refusal("an expression has no comments.", "Leave it out, or write - -x.")
    level = [tree]
    for _ in range(MAX_DEPTH + 1):
        level = [child for parent in level for child in parent.children if isinstance(child, Tree)]
    if level:
        raise at(level[0].meta.start_pos).refusal(
            f"the expression is nested more than {MAX_DEPTH} levels deep.",
            "Flatten it: case and nvl take any number of arguments.",
        )
    return tree


def unbracketed(token: Token) -> str:
    return token[1:-1].replace("]]", "]") if token.type == "BRACKETED" else str(token)


def fields_in(tree: Tree[Token], sides: Collection[str] = ()) -> set[str]:
    """The fields and paths that it uses, without the word for a side."""
    names = set()
    for field in tree.find_data("field"):
        steps = [unbracketed(token) for token in field.children if isinstance(token, Token)]
        names.add(".".join(steps[1:] if len(steps) > 1 and steps[0].lower() in sides else steps))
    return names
