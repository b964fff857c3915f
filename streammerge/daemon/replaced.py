"""Ending a file output that a job no longer has at its last checkpoint, where the new output begins."""

import glob
import os
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from streammerge.connectors.connector import OutputSpec
from streammerge.connectors.sink import OutputContext
from streammerge.errors import ResourceError, UsageError, shown
from streammerge.runtime.environment import Environment
from streammerge.runtime.threads import in_thread


async def close(env: Environment, old: OutputSpec, saved: Any, successors: Sequence[OutputSpec]) -> None:
    """It may have been removed, or closed by an earlier start. But it must not have been moved to a successor."""
    try:
        own = env.without_reservations()  # since a successor may take its files
        context = OutputContext(own, old.name, old.options, old.folder, resumes=True, saved=saved)
        sink = old.connector.load("sink")(old.settings, context)
        await sink.open(saved)
        await sink.end()
        await sink.prepare()
        await sink.sync()
        await sink.commit()
    except (ResourceError, UsageError):
        for new in successors:
            if await in_thread(partial(_has_data, new)):
                raise ResourceError(
                    f"the job did not stop cleanly, and its earlier output is gone, while {shown(new.name, 400)} "
                    "has data. If that is the same output, it may have records twice, or a part that is not complete.",
                    "Move it back, and start and stop the job once before you move it. Or give a path without files.",
                ) from None


def _has_data(output: OutputSpec) -> bool:
    """In a file of its path or pattern, or in the draft of one."""
    pattern = re.sub(r"\{[^{}]*\}", "*", glob.escape(output.settings.path_in(output.folder) or ""))
    folder, name = os.path.split(pattern)
    return any(map(os.path.getsize, [*glob.glob(pattern), *glob.glob(os.path.join(folder, f".{name}.draft"))]))
