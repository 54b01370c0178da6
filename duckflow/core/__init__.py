"""Frozen values and the protocols through which the other packages meet."""
