"""Tasks kept as Backlog.md files."""
