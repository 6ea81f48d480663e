"""The project file: its models, its loader, and the plan derived from it. Nothing here imports a data library."""
