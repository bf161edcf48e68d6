"""The user's machine: files, the shell and git."""
