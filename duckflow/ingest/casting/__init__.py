"""How a value becomes a value of a type, as SQL. Sources, models and tools all use these rules."""
