"""Runs the `claude` and `codex` CLIs behind the same interface as our own engine.

`discovery` finds them, and `engine` manages a CLI's process, which waits in the `pool` between turns. `claude` and
`codex` speak each CLI's protocol, and report what it does to `transcript`, which turns that into our events.
"""
