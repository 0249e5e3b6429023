"""Setup and checks, for any commit."""
