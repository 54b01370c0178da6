"""The command line. Data goes to stdout, and messages to stderr."""

from duckflow.app.cli.app import main

__all__ = ["main"]
