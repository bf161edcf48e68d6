"""Runs one prompt without the full-screen app.

`run` passes each of the engine's events to `result` and to one of the `printers`. `stdin` and `questions` read input.
"""
