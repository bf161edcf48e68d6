"""Runs our own engine as a task's agent, in a child process, so that the worker stays small and survives its crash.

`engine` is the worker's side, `main` is the child, and `messages` is what the child is sent in addition to ops.
`grants` carries what the owner has allowed for the task from one child to the next.
"""
