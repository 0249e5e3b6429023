"""Cleaning up finished work, with a veto and an undo."""
