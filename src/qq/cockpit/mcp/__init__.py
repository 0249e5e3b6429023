"""qq's tools for any MCP client."""
