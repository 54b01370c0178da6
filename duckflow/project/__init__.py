"""Turn a project's files into a graph. Start at `loader.load`."""
