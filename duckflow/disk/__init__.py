"""Caches, digests and safe writes on the local disk."""
