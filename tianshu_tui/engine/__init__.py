"""Wires the features together, and holds no feature of its own.

A front end gets an engine from `factory`. `local` opens the `first_session`, and `startup` then loads the config and
builds the `state`. `build_session` assembles each session, with its `tools`. The `dispatcher` takes ops, and passes
them to a turn, to the slash `commands`, to the `input_box` or to the `cockpit` with its `panels`.
"""
