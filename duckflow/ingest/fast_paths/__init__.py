"""Prevalidation: values that match a type's canonical format need no checked cast."""
