"""One module a target. Each has `SEEDS`, some inputs to start from, and `check(data)`, which raises on a fault."""
