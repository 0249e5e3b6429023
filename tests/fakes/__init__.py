"""Stand-ins for the programs and services that cannot be had in a test."""
