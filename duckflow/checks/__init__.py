"""Data tests. A kind of test is a function in `kinds.py` that returns a `Check`."""
