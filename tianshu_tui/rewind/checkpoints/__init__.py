"""Records the agent's changes to files, and reverts them.

The log holds a `FilesChanged` entry for each change: the path, and the versions before and after. The disk has one
history, whichever branch the conversation is on. So a rewind to a record reverses every such entry that was logged
after it, earlier rewinds included, which is also how redo works.

- `tracker` wraps each tool call that may change files. It first logs what a restart would have to check.
- `written_files` tracks the files that file tools wrote, without git.
- `snapshots` saves the project as git trees in a `store`, starting from the project's index (`first_snapshot`).
- `change_detector` finds what commands changed, and `attribution` tells their changes from the user's.
- `uncovered_changes` lists what a command changed outside the snapshots, which cannot be restored.
- `plan` and `merging` compute a rewind as a three-way merge, and `restoring` writes it.
- `history` reads changes from the log, and `storage` enforces the size limit.

A project of up to 2,000 files and folders is scanned in-process before and after each command, which separates the
command's changes from the user's exactly. In a larger one, a file's ctime is compared with when commands ran, and
snapshots are at least 1 s and twenty times the listing's duration apart; a command waits for one that is due. One is
due at once, before or after a command, when a file that the command names has changed.
"""
