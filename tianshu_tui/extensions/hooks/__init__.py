"""Hooks: commands and Python handlers that can allow, block or add context at six points of a session.

`command` runs a shell hook, and `plugins` loads the Python ones that `discovery` finds. Both give a `hook.HookResult`.
`calls` translates tool calls to and from Claude Code's format. `engine/hooks.py` attaches the hooks to a session.
"""
