"""Subagents, and the team and the council that are built on them.

The model gives `orders` through the delegate `tool`. The `runner` runs them as a `batch`, and applies their `patches`.
Each order is an `order_run`: `routing` picks its model, the `pool` gives it a slot and perhaps a `worktree`, and a
`subagent` does the work, under its own `permissions` and `budget`. A `team` runs batches in `waves`; a `council` runs
batches of reviewers and compares their `opinions`.
"""
