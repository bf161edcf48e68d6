"""Lets a browser reach the terminal and the previews of an open task.

`dialler` opens a `websocket` for each stream that the server asks for, and hands it, as one of `pipes`, to the task's
`task_relay`. That holds the `previews` and the `terminal`, whose screen is a `display`. `direct` bypasses the server.
"""
