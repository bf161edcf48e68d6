"""The worker: a process that takes tasks from a server, has an agent do them, and pushes the results.

A lease is the server's grant of a task to one worker, for one prompt and those that steer it.

- `main` runs the `daemon`, which sends heartbeats through `client` and obeys the orders that come back.
- A `task` owns a `worktree`, `ports` and `scripts`. A `job` is one lease: `checkout`, a `turn`, then `publishing`.
- `engines` picks the agent from `own/` or `agents/`. Its events leave through `event_filter` and `outbox`.
- `clone_cache`, `remote_clone` and `task_clone` are kinds of `clone`. `confinement` and `tampering` guard the last.
- `relay/` serves terminals and previews, and `service/` runs the worker in the background.
"""
