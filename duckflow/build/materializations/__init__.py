"""How each kind of relation is stored. Start at `registry.py`."""
