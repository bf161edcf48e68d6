"""Reads, edits and patches files for the tools.

`known_files` resolves paths and remembers what the model has read. `reading`, `rereads`, `outlines`, `documents` and
`images` answer reads. An edit is located by `matching` or `patching`, checked by `seen_lines`, collected in
`pending_edits`, and written by `changes`. `text` keeps a file's encoding and line ends. `source` parses code, and
`notebooks` cells. `diffs`, `comparison` and `reverting` show changes and revert them.
"""

from tianshu_tui.workspace.files.known_files import Files

__all__ = ["Files"]
