"""What agents can do. Each operation is both an HTTP route and an MCP tool."""
