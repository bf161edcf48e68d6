"""Ranked search of a project, from an index that is kept outside it.

`index` keeps the SQLite database of `store` up to date with the `chunks` and `words` of each file. `embeddings` adds
an optional ranking by meaning, and `ranking` merges the two.
"""
