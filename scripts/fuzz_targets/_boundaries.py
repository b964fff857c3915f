"""What holds for every text format: where the bytes are cut changes nothing."""

import random

from tests.formats.reading import Reading, assert_cuts_do_not_matter


def read_cut(data: bytes, format: str | None, **options: object) -> Reading:
    cuts = random.Random(data).choices(range(len(data) + 1), k=5)
    reading: Reading = assert_cuts_do_not_matter(data, format, cuts, **options)  # type: ignore[no-untyped-call]
    assert reading.lines == sorted(reading.lines)
    return reading
