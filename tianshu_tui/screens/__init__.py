"""Screens arrange widgets, hand them the engine's events and turn their intents into ops.

`session` is the main screen, whose prompt `composer` controls, and `page` covers it with a picker or a diff. The other
modules reach outside the app: to the terminal, the clipboard, the user's editor and the disk after a crash.
"""
