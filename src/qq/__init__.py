"""Confined coding agents, and checks on what they claim."""
