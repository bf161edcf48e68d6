"""Records the agent's changes to files and to git's state, and reverts them.

The log holds an entry for each change: the path, and the versions before and after. The disk has one history,
whichever branch the conversation is on. So a rewind to a record reverses every such entry that was logged after it,
earlier rewinds included, which is also how redo works.

- `tracker` wraps each tool call that may change files. It first logs what a restart would have to check.
- `scanning` stats every file before and after a command, git's own too. `coverage` says which folders it leaves out.
- `snapshots` gives each file a version (`versions`) whose content is in a `store`. What git holds needs no copy
  (`repositories`), and `copier` keeps the rest: by a link at once, and by a copy in the background, for which
  `leases` makes a writer wait.
- `change_detector` compares two snapshots. `attribution` tells a command's changes from the user's, and `activity`
  tells it what other sessions did.
- `uncovered_changes` lists what a command changed outside the snapshots, which cannot be restored.
- `plan` and `merging` compute a rewind as a three-way merge, `git_plan` adds the rules for git's files (`git_files`)
  and `databases` those for SQLite's, and `restoring` writes it.
- `folders` takes back empty folders and the permissions of folders.
- `history` reads changes from the log, and `storage` enforces the size limit.
"""
