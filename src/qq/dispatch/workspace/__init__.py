"""Where a delegate works, and what git says it did there."""
