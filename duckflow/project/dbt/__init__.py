"""The parts of dbt's project format that become plain nodes and settings while loading."""
