"""Sketches: the cost of an algorithm that nobody has written, from a TOML file of formulas."""
