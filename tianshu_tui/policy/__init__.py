"""Decides whether a tool call may run, must ask first or is refused.

`decide` is the entry point. It weighs the user's `rules`, the project's `boundary` and the names in `secrets`. `judge`
checks file access, and `web`, `mcp` and `shell/` check the rest; their `decisions` combine into the strictest.
"""
