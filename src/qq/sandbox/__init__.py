"""Confining commands in an OS sandbox."""
