"""What tools use to work on the user's machine: `files`, `search`, `git`, `shell`, its `sandbox`, and the `web`."""
