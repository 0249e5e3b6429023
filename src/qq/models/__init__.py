"""Choosing a model, and waiting out its provider's limits."""
