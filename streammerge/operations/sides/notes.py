"""What the reader of a report should know of the inputs: which of their records it does not tell of."""

from collections.abc import Sequence

from streammerge.formats.options import InputOptions
from streammerge.plan.schema import Schema
from streammerge.records.origin import Place
from streammerge.records.schema.folding import Folding
from streammerge.report.findings import counted, in_a_row
from streammerge.runtime.environment import Environment


def rejected_of(env: Environment, input: Schema) -> int:
    return sum(
        counts.rejected for counts in {id(each): each for each in (env.inputs.of(s.id) for s in input.sources)}.values()
    )


def notes_on_inputs(env: Environment, inputs: Sequence[Schema], folding: Folding) -> list[str]:
    overlooked = {
        "spaces around text": folding.trim,
        "letter case": folding.ignore_case,
        "Unicode's forms": folding.normalize,
    }
    notes = (
        [f"Differences in {in_a_row(own)} are overlooked."]
        if (own := [name for name in overlooked if overlooked[name]])
        else []
    )
    for input in inputs:
        for source in input.sources:
            notes += _left_out(source.id.name if len(input.sources) < 4 else input.name, source.options)
            for line, what in env.inputs.of(source.id).doubts.items():
                notes.append(f"{Place(source.id, line)} may be {what}, and took part as a record.")
        if rejected := rejected_of(env, input):
            kept = f" They are in {env.options.rejects}." if env.options.rejects else ""
            notes.append(
                f"{counted(rejected, 'record', 'records')} of {input.name} could not be read, and took no part.{kept}"
            )
    return list(dict.fromkeys(notes))


def _left_out(name: str, options: InputOptions | None) -> list[str]:
    if not options:
        return []
    notes = [f"Of {name}, only the records where {condition} take part." for condition in options.where]
    if options.skip_footer:
        notes.append(f"The footer of {name}, which is {counted(options.skip_footer, 'line', 'lines')}, took no part.")
    if options.drop:
        notes.append(f"Of {name}, {in_a_row(options.drop)} took no part.")
    if columns := [each if isinstance(each, str) else each[0] for each in options.columns or () if each != "*"]:
        how = "these further fields" if "*" in (options.columns or ()) else "only these fields"
        notes.append(f"{name} was read with {how}: {'; '.join(columns)}.")
    return notes
