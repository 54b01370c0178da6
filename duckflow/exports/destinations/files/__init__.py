"""Files and folders of files, on this machine or in an object store."""
