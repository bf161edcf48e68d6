"""The MCP client. Importing `mcp` takes most of a second, so only `connection` and what it uses may do that."""
