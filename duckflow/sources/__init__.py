"""Where rows come from. Each kind of source is a module here, listed in `registry.py`."""
