"""Each kind of destination describes itself and writes what the planner gives it."""
