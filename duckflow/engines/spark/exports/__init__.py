"""The kinds of export on a Spark target."""
