"""Works with the user's own repository, and with GitHub through their `gh`.

`commands` runs git, with or without hooks, for the other modules here. `comparing`, `branches` and `github` serve
/diff, /review and pull requests. `exclude_secrets` rewrites the model's own git commands.
"""
