"""How each operation is wired: its inputs, layouts, keys and operators."""
