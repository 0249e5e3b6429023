"""The steps that a delivery can take."""
