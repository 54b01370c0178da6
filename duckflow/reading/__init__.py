"""The one reader of users' files. Start at `reader.read`."""
