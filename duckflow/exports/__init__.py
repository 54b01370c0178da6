"""Where tested rows go. Each kind of export is a module here, listed in `registry.py`."""
