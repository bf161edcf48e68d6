"""Sessions on disk. `log` is one session's append-only file, and `store` is the folder that holds a project's logs.

`metadata`, `ledger` and `markdown` derive a summary, the costs and an export from a log.
"""
