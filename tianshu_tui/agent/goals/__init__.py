"""Goals, the evidence that checks passed, and the detection of loops.

`check_recorder` logs how each test, linter or build came out, and `evidence` matches that against the changed files.
`delivery` decides from the evidence whether the work is done, and `goal` keeps the model at work until it is. `loops`
notices repeated calls. `supervisor` attaches all of this to a session.
"""
