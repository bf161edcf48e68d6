"""Hooks: commands and Python handlers that have a say at six points of a session."""
