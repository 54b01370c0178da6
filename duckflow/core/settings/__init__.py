"""Typed settings: one frozen class for each kind of source, model, test, export and target."""
