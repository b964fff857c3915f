"""What every operation does with its inputs: fitting their records to one layout, and giving them keys."""
