"""diff: two versions of a table, or two files."""
