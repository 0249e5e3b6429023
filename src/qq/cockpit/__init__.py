"""The operator's terminal, shell and installation."""
