"""One file for each toolchain: its projects, how they install, and how a command runs there."""
