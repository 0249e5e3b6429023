"""`qq handoff`: a fresh Pi in the project home becomes accountable for a Task."""
