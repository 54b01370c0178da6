"""The command line and the server: thin clients of the rest."""
