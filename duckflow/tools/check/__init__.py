"""check, plan and lineage: what can be told of a project without building it."""
