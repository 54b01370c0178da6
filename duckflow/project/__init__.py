"""Turn a project's files into a graph. `loader.load` caches it, and `assembly` runs the steps."""
