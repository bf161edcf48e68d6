"""The MCP client. `setup` creates the `servers` that `config` lists, and each `server` opens a `connection` on demand.

For each session, `tool_selector` decides which servers' tools the model is told of, and `calls` runs its calls.
Importing the `mcp` package takes most of a second, so only `connection` and `oauth` do, and they are loaded late.
"""
