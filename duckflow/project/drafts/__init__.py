"""Step 2: a draft of each node, with its template, its settings and its table's name."""
