"""Bring a graph's tables and exports up to date. Start at `builder.build`."""
