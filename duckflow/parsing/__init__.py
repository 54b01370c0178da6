"""Reading SQL. The tree is only ever read: what runs is the user's own text."""
