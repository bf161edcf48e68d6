"""Language servers.

- `registry` finds the server for a file, and `servers` starts it once the user agrees.
- `server` keeps one server in sync with the files, over the JSON-RPC of `connection`. `positions` converts offsets.
- `queries` answers the `lsp` tool, and `edits` finds the errors that an edit introduced.
"""
