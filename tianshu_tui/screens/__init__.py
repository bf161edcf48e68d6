"""Screens arrange widgets, hand them the engine's events and turn their intents into ops."""
