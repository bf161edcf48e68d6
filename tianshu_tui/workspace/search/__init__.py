"""Lists and greps the project's files.

`search` runs a search with `ripgrep`, or else with `scanner`, which gives the same results in Python. Both implement
the interface in `searcher`. `ignoring` holds the .gitignore rules, and `globs` matches glob patterns.
"""
