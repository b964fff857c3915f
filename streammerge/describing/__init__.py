"""Describing inputs: learning the fields and types of each, and checking its records against them."""
