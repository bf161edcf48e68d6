"""Hooks: commands and Python handlers that can allow, block or add context at six points of a session.

`loading` gathers the `command` hooks of the config and the `plugins` that `discovery` finds, and `session_hooks` runs
them. `calls` translates tool calls to and from Claude Code's format.
"""
