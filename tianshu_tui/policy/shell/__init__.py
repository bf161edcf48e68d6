"""Works out what a shell command would do, without running it.

`syntax` parses it, and `walker`, with `expansion` and `redirects`, lists each program's `invocation`. `analysis` finds
their effects, using the tables in `programs`, `git` and `hazards`. `command_judge` turns effects into decisions,
with `deletions` for what `rm` would lose.
`checks`, `changed_paths` and `unsandboxed` use the same effects for goals, checkpoints and the sandbox.
"""
