"""Step 1: find and read a project's files, and note each for the cache."""
