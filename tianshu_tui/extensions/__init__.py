"""What users add to Tianshu: hooks and plugins, MCP servers, skills, and settings imported from other agents."""
