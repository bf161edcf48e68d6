"""Confines commands, with `bubblewrap` on Linux and `seatbelt` on macOS. `sandbox` is the entry point.

`filesystem` builds each command's `layout` of readable, writable and hidden paths from `home`, `repositories` and
`secret_scanner`. `network` runs the `proxy` and mirrors `ports`, for package `registries` and the user's `grants`.
"""

from tianshu_tui.workspace.sandbox.sandbox import Sandbox

__all__ = ["Sandbox"]
