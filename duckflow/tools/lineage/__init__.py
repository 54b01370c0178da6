"""What a model or a column is made from, and what is made from it."""
