"""How each kind of relation is stored."""
