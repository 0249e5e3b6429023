"""What needs the operator, and the local page that shows it."""
