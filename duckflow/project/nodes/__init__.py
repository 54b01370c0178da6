"""Step 3: link the drafts to each other, and make the graph's nodes of them."""
