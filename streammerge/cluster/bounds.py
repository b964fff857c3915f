"""What the surveys of all pieces show together: where to cut the keys, and what each piece inherits."""

from collections.abc import Sequence

import numpy as np

from streammerge.cluster.dealing import KeySample
from streammerge.records.keys.keys import Keys
from streammerge.runtime.budget import Budget

_RANGES_A_SLOT = 2
_MOST_RANGES_A_SLOT = 32  # past this a range spills, rather than every piece being cut into crumbs
_LARGEST_RANGE = 256 << 20


def key_bounds(surveys: Sequence[KeySample], slots: int, memory: int) -> Keys | None:
    """Distinct keys that cut the records into ranges of like size, each of which sorts in `memory`."""
    if not (samples := [keys for survey in surveys for keys in survey.keys]):
        return None
    keys = samples[0].joined(samples)
    order = np.asarray(keys.order())
    below = np.cumsum(np.array([weight for survey in surveys for weight in survey.weights])[order])
    total = int(below[-1])
    busy = min(_RANGES_A_SLOT * slots, total // Budget(memory).block)
    count = min(max(total // min(memory // 3, _LARGEST_RANGE) + 1, busy), _MOST_RANGES_A_SLOT * slots)
    count += -count % slots if count > slots else 0  # so that no slot is idle in the last round
    chosen = keys.take(order[np.searchsorted(below, np.arange(1, count) * total / count)])
    bounds = chosen.take(chosen.starts())
    return bounds.slice(bounds.count_below(keys.at(int(order[0])), inclusive=True), len(bounds)) or None
