"""The user's and the project's settings, and the other small files that Tianshu keeps.

`settings` loads and merges the config, whose parts are models based on `section`. `trust` and `scripts` decide what
a project's files may set. `jsonfile` reads and saves for `saving`, `history` and `credentials`. The app's first frame
imports `paths`, `programs`, `jsonfile` and `keybindings`, so those must not import pydantic.
"""
