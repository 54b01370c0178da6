"""The Python interface: `duckflow.Project` and the file tools."""
