"""Confines commands, with `bubblewrap` on Linux and `seatbelt` on macOS. `sandbox` is the entry point.

`filesystem` builds each command's `layout` of readable, writable and hidden paths from `home`, `repositories` and
`secret_scanner`. `storage` keeps the project's `/tmp`, `private_home` and `caches`, which file tools reach through
`private_paths`. `network` runs the `proxy` and mirrors `ports`, for package `registries` and the user's `grants`.
After a command, `denials` explains what it was kept from, and `questions` asks for its `needs` and `git_settings`.
At the start, `self_test` tries the sandbox, and `remedies` says what would let it run.
"""

from tianshu_tui.workspace.sandbox.sandbox import Sandbox

__all__ = ["Sandbox"]
