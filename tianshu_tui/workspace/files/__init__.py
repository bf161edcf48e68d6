"""Reading, editing and patching files."""

from tianshu_tui.workspace.files.known_files import Files

__all__ = ["Files"]
