"""The kinds of source on a Spark target."""
