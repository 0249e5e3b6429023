"""An operator's harness for developing a monorepo with coding agents."""
