"""Between Python's values, data frames and Arrow, with no value changed on the way."""
