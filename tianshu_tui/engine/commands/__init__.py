"""Slash commands. They run in the engine, so they work in every front end."""
