"""Confining commands: bubblewrap on Linux, Seatbelt on macOS. `layout` says what they see, `proxy` what they reach."""

from tianshu_tui.workspace.sandbox.sandbox import Sandbox

__all__ = ["Sandbox"]
