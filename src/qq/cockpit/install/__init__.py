"""`qq install`: what a machine should have, and making and undoing each edit."""
