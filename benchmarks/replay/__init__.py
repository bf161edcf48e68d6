"""Plays the shapes of real sessions through the engine, and compares its bill with a plain append-only agent's.

`shapes` reads the sessions, `player` plays one on the `clock`, and `billing` stands in for a provider's cache.
"""
