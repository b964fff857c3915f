"""The binding of `values.c`: the forms of values that are spelt plainly, and their parts in keys."""

from functools import cache
from typing import NamedTuple

import numpy as np

from streammerge.kernel.binding import Bytes, Ints, Mask, NDArray, call
from streammerge.kernel.texts import Texts, written

EMPTY, ESCAPED_NULL, MARKER, INTEGER, BIG_INTEGER, FRACTION, THOUSAND, EXPONENT = range(8)
DATE, DATETIME, TIME, TRUE, FALSE, WORD, OTHER = range(8, 15)
INTEGERS = INTEGER, BIG_INTEGER
NUMBERS = *INTEGERS, FRACTION, THOUSAND
_NUMBER_SIZE = 18  # in a key


class Classified(NamedTuple):
    forms: Bytes
    integers: Ints  # the value of each INTEGER, and 0 for any other form
    counts: list[int]  # by form
    digits: int  # the most that a number has before its point
    scale: int  # the most after a point, also of seconds
    least_scale: int  # of the numbers that have a point
    zoned: int  # some time has a zone

    def count_of(self, *forms: int) -> int:
        return sum(self.counts[form] for form in forms)

    def all_are(self, *forms: int) -> bool:
        return self.count_of(*forms) == len(self.forms)

    def among(self, *forms: int) -> Mask:
        if self.count_of(*forms) in (0, len(self.forms)):
            return np.full(len(self.forms), self.all_are(*forms))
        return _table(forms).take(self.forms)


@cache
def _table(forms: tuple[int, ...]) -> Mask:
    return np.array([form in forms for form in range(OTHER + 1)])


def classified(texts: Texts) -> Classified:
    return texts.once(_classify)


def classified_already(texts: Texts) -> Classified | None:
    return texts.if_known(_classify)


def _classify(texts: Texts) -> Classified:
    forms, integers = np.empty(len(texts), np.uint8), np.empty(len(texts), np.int64)
    call("classify", len(texts), texts.spans, len(texts), forms, integers, measures := np.empty(OTHER + 5, np.int64))
    *counts, digits, scale, least_scale, zoned = measures.tolist()
    return Classified(forms, integers, counts, digits, scale, least_scale, zoned)


def instants(texts: Texts, *, in_utc: bool) -> tuple[Ints, Mask | None]:
    """Nanoseconds since 1970, and which texts were not read. One without a zone is read only `in_utc`."""
    known = classified_already(texts)
    if known and in_utc and len(texts) and known.all_are(DATETIME) and known.integers.min() > -(2**63):
        return known.integers.copy(), None
    found, read = np.empty(len(texts), np.int64), np.empty(len(texts), np.bool_)
    count = call("read_instants", len(texts), texts.spans, len(texts), in_utc, found, read)
    return found, None if count == len(texts) else ~read


def days(texts: Texts) -> tuple[NDArray[np.int32], Mask]:
    """Since 1970, and which texts were read."""
    found, read = np.empty(len(texts), np.int32), np.empty(len(texts), np.bool_)
    call("read_days", len(texts), texts.spans, len(texts), found, read)
    return found, read


def decimals(texts: Texts, digits: int, scale: int) -> tuple[Ints, Mask]:
    """As integers of two words that count in units of `scale` decimals, and which texts were read."""
    found, read = np.empty((len(texts), 2), np.int64), np.empty(len(texts), np.bool_)
    call("read_decimals", len(texts), texts.spans, len(texts), digits, scale, found, read)
    return found, read


def units(texts: Texts) -> tuple[Ints, Ints] | None:
    """Each number's digits, and how many of those are decimals or -1 if it is empty. None if some is not plain."""
    found, scales = np.empty(len(texts), np.int64), np.empty(len(texts), np.int64)
    return None if call("read_units", len(texts), texts.spans, len(texts), found, scales) else (found, scales)


def instant_identities(texts: Texts, *, in_utc: bool) -> Texts:
    """Of the instants that are in UTC and have their seconds. Any other text becomes null."""
    return written("instant_identities", texts, in_utc, guess=texts.size)


def skeletons(texts: Texts) -> tuple[Texts, bool]:
    """And whether they are all ASCII."""
    return written("skeletons", texts, bits := np.empty(1, np.int64), guess=texts.size), bits.item() < 128


def encode_integers(integers: Ints) -> Texts:
    return written("encode_integers", integers, guess=_NUMBER_SIZE * len(integers), whole=True)


def encode_numbers(texts: Texts, *, fractions: bool, descending: bool) -> Texts:
    """A text becomes null unless it is a number of up to 19 digits, and with `fractions`, up to 18 decimals."""
    return written("encode_numbers", texts, 18 * fractions, descending, guess=_NUMBER_SIZE * len(texts))


def encode_texts(texts: Texts, tag: int, *, descending: bool) -> Texts:
    """A `tag` of 0 is left out. Null stays null."""
    guess = texts.size + (1 + bool(tag)) * len(texts)
    return written("encode_texts", texts, tag, descending, guess=guess, whole=texts.nulls() is None)
