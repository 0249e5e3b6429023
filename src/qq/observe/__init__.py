"""Trace spans."""
