"""The forge's issues as Tasks."""
