"""Run data tests, and say how each went."""
