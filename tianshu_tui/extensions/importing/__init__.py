"""`tianshu config import`, which translates other agents' MCP servers, hooks and permission rules.

`claude`, `codex` and `opencode` each read one agent's files into a `collected.AgentSetup`. `plan` works out what to
add to our files, and saves it. `tokens` keeps secrets from being copied.
"""
