"""Which rows a destination has been sent. `base.py` has the logic, for every kind of storage."""
