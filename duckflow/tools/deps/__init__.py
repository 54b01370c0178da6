"""Fetch the packages that packages.yml lists: local ones, from git, from a tarball or the hub."""
