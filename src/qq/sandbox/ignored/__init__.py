"""A checkout's ignored files: whose they are, and which of them a confined command may touch."""
