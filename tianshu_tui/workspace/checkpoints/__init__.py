"""Notes what the agent changes on disk, and takes it back. docs/rewind.md explains how the parts fit."""
