"""Builds what the model is sent.

A request is a fixed prefix (`system`, `instructions`) and the messages that `conversation` derives from the log. What
changes later is appended by `notices`. `compaction` shrinks a long history, and `pinned_context` says what it keeps.
"""
