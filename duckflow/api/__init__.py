"""What the command line and the Python interface can do. This is where the packages are wired."""
