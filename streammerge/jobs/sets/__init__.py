"""A diff or a sync of two sets of tables, which is one of each pair of tables in turn."""
