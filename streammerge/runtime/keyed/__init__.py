"""The store of keyed state, for groups, repeats, the counts of a sequence and the as-of join."""
