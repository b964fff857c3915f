"""Running the migrations that a stored checkpoint needs."""

from typing import Any

from streammerge.connectors.connector import InputSpec
from streammerge.connectors.files.settings import FileInput
from streammerge.daemon.migrations import format_1, format_2
from streammerge.daemon.migrations.facts import Facts, InputFacts
from streammerge.daemon.record_files import RecordFiles
from streammerge.daemon.signature import signature
from streammerge.formats.names import from_name
from streammerge.jobs.job import Job
from streammerge.options.urls import public
from streammerge.records.keys.keyspec import parse_key

_MIGRATIONS = format_1.migrated, format_2.migrated


def migrated(checkpoint: dict[str, Any], format: int, job: Job, files: RecordFiles) -> dict[str, Any]:
    facts = Facts(
        signature(job),
        {input.name: _facts_of(input) for input in job.inputs},
        getattr(job.steps[0].options, "duplicates", None),
        lambda name: from_name(name)[0],
        lambda part: parse_key(part)[0].field,
        files.read,
    )
    for migrate in _MIGRATIONS[format - 1 :]:
        checkpoint = migrate(checkpoint, facts)
    return checkpoint


def _facts_of(input: InputSpec) -> InputFacts:
    options, settings = input.options, input.settings
    paths = (public(settings.path), settings.path_in(input.folder)) if isinstance(settings, FileInput) else (None, None)
    return InputFacts(
        options.format, options.names, options.rename, settings.live, options.follow, input.folder, *paths
    )
