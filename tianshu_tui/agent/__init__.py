"""The agent itself: the turn loop, and what a session needs to run it.

`turn` is the loop, and `host` drives it for a `session`. Requests go out through `requests`, within the `budget`, and
`compactor` shortens the history. Tool calls go through `pipeline`, which finds the tool in the `toolbox` and asks the
`gate` and `permissions`. Everything is logged through the `journal`. Other features attach at `observers`.
"""
