"""`tianshu config import`: other agents' MCP servers, hooks and rules, in our terms."""
