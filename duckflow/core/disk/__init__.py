"""Safe writes, locks and permissions on the local disk."""
