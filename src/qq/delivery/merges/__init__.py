"""Telling from git alone whether work has been merged, squashed or rebased."""
