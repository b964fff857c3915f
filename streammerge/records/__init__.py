"""Batches, types, keys and layouts: synchronous, with no I/O."""
