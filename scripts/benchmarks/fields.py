"""The fields of the benchmark's records."""

FIELDS = ("id", "ts", "user", "city", "qty", "price", "ok", "note")
VALUES = FIELDS[1:]
OTHER_FIELDS = tuple(f"other_{name}" for name in VALUES)  # of a join's second input, after its id
