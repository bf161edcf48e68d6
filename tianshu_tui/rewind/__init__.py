"""Takes the files and the conversation back to an earlier point.

`checkpoints` records each change to files and can revert it. `points` lists where the user can go back to, and
`file_restorer` takes the files there for /rewind and /undo. `rewind_tool` and `undo_tool` offer the same to the model.
The conversation goes back by logging a record whose parent is the target, so nothing is ever deleted.
"""
