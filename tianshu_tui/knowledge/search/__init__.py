"""Ranked search of a project, from an index that is kept outside it."""
