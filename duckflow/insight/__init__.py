"""Ways of looking at a project and its data that change nothing."""
