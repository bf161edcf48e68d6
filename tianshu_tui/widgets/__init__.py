"""The parts of the screen. A widget renders events and posts intents; it calls no model, file or shell.

Most widgets extend `line_widget` and draw their own text with `lines`. `transcript` shows the `blocks`, `cards` and
`answer`s that `transcript_content` builds from events. `dialog` is the base of `approval` and `question`, and `page`
of the pickers and `diff_review`. `terminal` shows a running command through `output_renderer` and `emulator`.
"""
