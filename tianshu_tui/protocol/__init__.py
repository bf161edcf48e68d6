"""The types and interfaces that every layer shares. They import only `base`.

A front end sends `ops` to an engine and gets `events` back, which include the `entries` of the session's log.
`remote`, `tasks`, `workers` and `previews` hold the messages between clients, the server and workers.
"""
