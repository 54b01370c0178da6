"""What is upstream and downstream of a model or a column."""
