"""Every command that is not a build."""
