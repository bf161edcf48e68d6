"""What one session leaves for the next. None of it needs a model request.

- `memory` ties the parts to a session, and `tool` lets the model store a fact.
- `facts` stores facts, `recall` picks those that match a prompt, and `redaction` keeps secrets out.
- `notebook` logs the turns that changed files, and `other_sessions` tells what other open sessions have changed.
"""
