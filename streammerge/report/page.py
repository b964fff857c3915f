"""Findings as a page that needs nothing else: no network, and no script but its own search."""

import base64
import hashlib
import re
import unicodedata
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import jinja2

from streammerge.report.findings import FILLS, TONES, Findings, common_start, in_a_row, spelt

_FOLDER = Path(__file__).parent
_BETWEEN_THOUSANDS = re.compile("(?<=[0-9])[\xa0\u202f](?=[0-9]{3}|€)")
_MAY_BE_UNSEEN = re.compile(r"^ +| +$|  +|[^ -~]")
_SIGNS = {" ": "·", "\t": "⇥", "\n": "↵"}
_LONG = 40  # characters, past which it is hard to see where two values differ


class Piece(NamedTuple):
    text: str
    kind: str = ""  # "unseen" for a sign that stands for a character, or "differs"


def page_of(findings: Findings) -> bytes:
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    pages.filters |= {"spelt": spelt, "in_a_row": in_a_row, "pieces": pieces}
    script = (_FOLDER / "search.js").read_text("utf-8")
    page = pages.get_template("page.html").render(
        findings=findings,
        made=datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
        script=script,
        checksum=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        tones=TONES,
        fills=FILLS,
    )
    return page.lstrip().encode(errors="backslashreplace")


def pieces(text: str, other: str | None = None) -> list[Piece]:
    """A value, with what the eye would miss made plain: in itself, and beside the `other` value of a change."""
    if not other:
        text = _BETWEEN_THOUSANDS.sub(" ", text)
        return _with_signs(text, 0, len(text), "")
    start = common_start(text, other)
    stop = len(text) - common_start(text[start:][::-1], other[start:][::-1])
    own, its = text[start:stop], other[start : len(other) - len(text) + stop]
    found = _with_signs(text, start, stop, "differs" if len(text) > _LONG else "")
    if len(own) < 5 and _look_alike(own, its):
        found.append(Piece(" ".join(map(_code, own)), "unseen"))
    return found


def _with_signs(text: str, start: int, stop: int, kind: str) -> list[Piece]:
    """The characters from `start` to `stop` are of this kind."""
    unseen = {at for found in _MAY_BE_UNSEEN.finditer(text) for at in range(*found.span()) if _is_unseen(text[at])}
    cuts = sorted({0, len(text), *unseen, *(at + 1 for at in unseen), *((start, stop) if kind else ())})
    return [
        Piece(_SIGNS.get(text[at]) or _code(text[at]), "unseen")
        if at in unseen
        else Piece(text[at:end], kind if start <= at < stop else "")
        for at, end in pairwise(cuts)
    ]


def _is_unseen(character: str) -> bool:
    return unicodedata.category(character)[0] in "CZ"


def _code(character: str) -> str:
    return f"U+{ord(character):04X}"


def _look_alike(a: str, b: str) -> bool:
    """As é does in two normal forms, or a Latin a and a Cyrillic one, or two kinds of dash."""

    def family(character: str) -> str:
        return unicodedata.name(character, "").partition(" ")[0] if character.isalpha() else ""

    if not (a and b) or (a.isascii() and b.isascii()) or any(map(_is_unseen, a + b)):
        return False
    if unicodedata.normalize("NFKC", a) == unicodedata.normalize("NFKC", b):
        return True
    return len(a) == len(b) == 1 and (family(a) != family(b) or not a.isalpha())
