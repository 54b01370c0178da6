"""The project's own Python: read without running it, imported afresh, and called."""
