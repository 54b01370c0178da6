"""Ad hoc SQL over a project's tables and over bare files."""
