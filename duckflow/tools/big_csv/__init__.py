"""Partition, transform, search, view and load big files, with no project. Start at `scanner`."""
