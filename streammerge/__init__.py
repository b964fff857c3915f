"""Merge, split, sort, diff and join record streams."""
