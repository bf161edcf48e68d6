"""The user's own repository, and their `gh`."""
