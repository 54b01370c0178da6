"""Where tested rows go: `planner.py` decides what to write, and `destinations/` write it."""
