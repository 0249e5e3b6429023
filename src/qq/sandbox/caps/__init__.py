"""Caps on the memory, processes and disk of a confined command."""
