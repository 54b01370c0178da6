"""The reader on a cluster. This machine sees a file's first lines or its footer, and no more."""
