"""What Tianshu knows about a project beyond the conversation.

`lsp` runs language servers, `search` keeps a ranked index, and `memory` carries facts from one session to the next.
The first two learn from `stamps` which files have changed.
"""
