"""Proof: whether a commit still meets all that its base demanded, and whether it was needed."""
