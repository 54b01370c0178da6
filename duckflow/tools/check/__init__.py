"""check, plan and lineage: what can be learnt about a project without building it."""
