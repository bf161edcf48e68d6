"""The task queue. A function that takes `db` is one transaction, which locks a worker before any task.

`owner_routes` and `mcp_tools` change tasks through `queue`, and read them through `views`. `worker_routes` passes
heartbeats to `leases`, and events to `reports`. `records` has the row updates that both sides use. `markdown`
renders answers for the task's page.
"""
