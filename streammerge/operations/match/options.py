"""The options of a match, and of each of its passes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any, Literal

from streammerge.errors import UsageError
from streammerge.messages import mention, say
from streammerge.operations.operation import TIME, FoldingOptions, Key, key_names, report_option, uses_of_keys
from streammerge.options import values
from streammerge.options.changes import some_of
from streammerge.options.declare import Options, build, declared, from_values, mentioned, option
from streammerge.options.ranges import RANGE, Range
from streammerge.plan.uses import Uses
from streammerge.report.findings import in_a_row
from streammerge.structs import dataclass

FLAGS = MATCHED, DIFFERS, AMBIGUOUS, ONLY_A, ONLY_B = "matched", "differs", "ambiguous", "only_a", "only_b"
_AMOUNT = replace(values.KEY, metavar="FIELD", expected="a field such as amount or Betrag:decimal(,)")


@dataclass(frozen=True)
class Tolerance:
    limit: Decimal | None  # None for any difference
    is_percent: bool = False  # of A's amount

    def __str__(self) -> str:
        return "any" if self.limit is None else f"{self.limit:f}{'%' if self.is_percent else ''}"


EXACT = Tolerance(Decimal(0))


def _tolerance(value: Any) -> Tolerance:
    if (text := str(value).strip().lower()) == "any":
        return Tolerance(None)
    limit, is_percent = values.read_amount(text.removesuffix("%").strip()), text.endswith("%")
    if (is_percent and limit > 100) or abs(limit.adjusted()) > 38:
        raise ValueError
    return Tolerance(limit, is_percent) if limit else EXACT


_TOLERANCE = values.Value(
    "N|N%|any", "an amount such as 0.02, a share of up to 100%, or any", _tolerance, {"type": ["string", "number"]}
)


def _of_both(name: str, both: Key | None, a: Key | None, b: Key | None) -> tuple[Key, Key] | None:
    """The fields that an option gives, with its forms for each side."""
    shared, own = mention(f"--{name}"), [mention(f"--{name}-{side}") for side in "ab"]
    if bool(a) != bool(b) or (a and both):
        problem = say("{} and {} go together, in the place of {}.", *own, shared)
        raise UsageError(problem, say("Give both, or only {} if the sides name it alike.", shared))
    a, b = a or both, b or both
    if callable(a) or callable(b):
        raise UsageError(say("{} names fields, and is no function.", shared), "Compute a field with select first.")
    if name != "key" and any(key and (len(key) > 1 or key[0].descending) for key in (a, b)):
        raise UsageError(say("{} is one field.", shared), say("Compute it from several with {-c} for that input."))
    if not (isinstance(a, tuple) and isinstance(b, tuple)):
        return None
    if name != "key":
        a, b = (
            tuple(replace(part, flag=shared if both else flag) for part in key)
            for key, flag in zip((a, b), own, strict=True)
        )
    return a, b


@dataclass(frozen=True)
class Pass(Options):
    key: Key | None = option(None, values.KEY, "A pass: candidates have this key in common.", short="-k")
    key_a: Key | None = option(None, values.KEY, "A pass: A's key, where the sides name it differently.")
    key_b: Key | None = option(None, values.KEY, "A pass: B's key.")
    within: Range | None = option(None, RANGE, "A pass: candidates are this near in time, or B is this long after A.")
    tolerance: Tolerance = option(
        EXACT, _TOLERANCE, "A pass: candidates' amounts differ by up to this, or this share of A's. Default: 0."
    )
    sum: Literal["a", "b", "both"] | None = option(
        None, values.choice("a", "b", "both"), "A pass: this side's records with one key count as one."
    )

    @property
    def keys(self) -> tuple[Key, Key] | None:
        return _of_both("key", self.key, self.key_a, self.key_b)

    def sums(self, side: int) -> bool:
        return self.sum in ("ab"[side], "both")

    def in_words(self, names: Sequence[str], *, has_amount: bool) -> str:
        """What it pairs, for a reader who has not seen the options. `names` are those of the inputs."""
        keys = dict.fromkeys(", ".join(key_names(key)) for key in self.keys or ())
        terms = [f"the same {' or '.join(keys)}"] if keys else []
        if has_amount and self.tolerance.limit != 0:
            terms.append(
                f"amounts up to {self.tolerance} apart"
                if self.tolerance.limit
                else "the nearest amounts, however far apart"
            )
        elif has_amount:
            terms.append("the same amount")
        if self.within:
            terms.append(self.within.in_words(*names))
        summed = [name for side, name in enumerate(names) if self.sums(side)]
        return in_a_row(terms) + (f", after adding up those of {in_a_row(summed)} by key" if summed else "")


def _passes(value: Any) -> tuple[Pass, ...]:
    if not (isinstance(value, list | tuple) and value and all(isinstance(each, Mapping) for each in value)):
        raise ValueError
    return tuple(build(Pass, each, mentioned) for each in value)


_OF_A_PASS = {name: {**each.value.schema, "description": each.help} for name, each in declared(Pass).items()}
_PASSES = values.Value(
    "",
    'a list of tables, such as [{key = "ref"}, {within = "3d"}]',
    _passes,
    {"type": "array", "items": {"type": "object", "properties": _OF_A_PASS, "additionalProperties": False}},
    section=lambda: declared(Pass),
)


@dataclass(frozen=True)
class MatchOptions(Pass, FoldingOptions):
    """It has the options of one pass, for a match that has no more."""

    passes: tuple[Pass, ...] = option((), _PASSES, "Divides the options of one pass from the next.", flag="--then")
    amount: Key | None = option(None, _AMOUNT, "The amount of both sides, in all passes.")
    amount_a: Key | None = option(None, _AMOUNT, "A's amount, where the sides name it differently.")
    amount_b: Key | None = option(None, _AMOUNT, "B's amount.")
    time: Key | None = option(None, TIME, "The time of both sides: a date, a datetime, or a number of seconds.")
    time_a: Key | None = option(None, TIME, "A's time, where the sides name it differently.")
    time_b: Key | None = option(None, TIME, "B's time.")
    only: tuple[str, ...] = option(FLAGS, some_of(FLAGS), f"Write only these: {', '.join(FLAGS)}.")
    report: str | None = report_option("the proof and the open items")
    allow_empty: bool = option(False, values.SWITCH, "Take a zero-byte A or B as a side with no records.")
    exit_code: bool = option(False, values.SWITCH, "Exit with 1 if any record is not matched.")

    @property
    def each_pass(self) -> tuple[Pass, ...]:
        return self.passes or (self._own_pass,)

    @property
    def _own_pass(self) -> Pass:
        return from_values(Pass, vars(self))

    @property
    def amounts(self) -> tuple[Key, Key] | None:
        return _of_both("amount", self.amount, self.amount_a, self.amount_b)

    @property
    def times(self) -> tuple[Key, Key] | None:
        """None also if no pass has a use for them."""
        times = _of_both("time", self.time, self.time_a, self.time_b)
        return times if any(each.within for each in self.each_pass) else None

    def streams(self, input: int) -> bool:
        return False

    def uses(self, input: int) -> Uses:
        keys = self.amounts, self.times, *(each.keys for each in self.each_pass)
        return uses_of_keys(both[input] for both in keys if both)

    def identity(self) -> dict[str, Any]:
        fields = [[key_names(key) for key in both or ()] for both in (self.amounts, self.times)]
        passes = [
            [list(map(key_names, each.keys or ())), str(each.within), str(each.tolerance), each.sum]
            for each in self.each_pass
        ]
        return super().identity() | {"amount and time": fields, "passes": passes, "only": list(self.only)}

    def __post_init__(self) -> None:
        if self.passes and self._own_pass != Pass():
            raise UsageError(say("{--then} is given beside an option of one pass."), "Move that into a pass.")
        for number, each in enumerate(self.each_pass, 1):
            self._check(each, f"pass {number}: " if len(self.passes) > 1 else "")

    def _check(self, own: Pass, which: str) -> None:
        if not (own.keys or own.within or self.amounts):
            raise UsageError(f"{which}there is nothing to match by.", say("Give {--amount}, {-k} or {--within}."))
        if own.sum and not own.keys:
            raise UsageError(say("{}{--sum} adds up the records of one key.", which), say("Give that with {-k}."))
        if own.tolerance != EXACT and not self.amounts:
            raise UsageError(say("{}{--tolerance} needs an amount.", which), say("Name its field with {--amount}."))
        if own.within and not self.times:
            raise UsageError(say("{}{--within} needs a time.", which), say("Name its field with {--time}."))
