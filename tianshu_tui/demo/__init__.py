"""The demo: `engine` runs the model in `recording`, which fixes a bug in `project` with the real tools."""
