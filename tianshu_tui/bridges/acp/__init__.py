"""The Agent Client Protocol on stdin and stdout. `agent` answers the editor and opens each `session`, which converts
with `prompts` on the way in, and with `updates`, `tool_calls` and `permissions` on the way out."""
