"""Skills: instructions for one kind of task, which the model gets only when that task comes up.

`catalog` finds them on disk and in `built_in`, `loading` tracks a session's, and `tool` lets the model load one.
"""
