"""Many deliveries at once."""
