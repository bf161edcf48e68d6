"""Notes what the agent changes on disk, and takes it back.

The log holds a `FilesChanged` entry for each change of the agent's: the path, and the versions before and after. The
disk has one history, whichever branch the conversation is on, so going back to a record reverses all such entries
that were logged after it, earlier rewinds included. That one rule is also redo. The conversation goes back by a record
whose parent is the target.

- `tracker` surrounds each call that may change something, and logs first what a restart would have to look into.
- `watchlist` follows the files that tools wrote, without git.
- `snapshots`, `seeding` and `repository` keep the project as git trees. The first snapshot borrows the project's
  index, and hard-links its objects where they equal the bytes on disk.
- `survey` and `blame` tell commands' changes from the user's.
- `outskirts` notices what a command did beyond the snapshots, to name it.
- `plan`, `merging` and `restoring` reverse changes three-way: stage every file, check that none has moved, rename.
- `history` puts questions to the log, and `space` keeps the cap.

A project of up to 2,000 files and folders is scanned in-process before and after each command, which separates the
command's changes from the user's exactly. In a larger one, a file's ctime is compared with when commands ran, and
snapshots around commands are at least 1 s and twenty listings apart; a command waits for one that is due. One is due
at once, before or after a command, when a file that it names has changed.

Other features call `await session.checkpoints.changed_files(last_turn_only=…)` for each changed file's `path`,
`before` and `now`, and `space.free_checkpoints(paths, session_id)` when a session is deleted.
"""
