"""Recognizes the paths that Windows does not treat as the plain file that they seem to name."""

import re
from pathlib import PurePath

_DEVICE = re.compile(r"(?i)(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[1-9¹²³]) *(\..*)?")


def windows_objection(path: PurePath, project: PurePath) -> str:
    """Says why the file tools do not take this absolute path. It is empty for an ordinary one."""
    # Even to look at such a path, Windows signs in to the host that it names.
    if path.drive.startswith("\\\\") and path.drive.lower() != project.drive.lower():
        return "it is a network or device path, so name it by a drive letter"
    # `.git::$INDEX_ALLOCATION` is the folder `.git`, under a name that no rule would match.
    if any(":" in name for name in path.parts[1:]):
        return "on Windows, a colon names a stream inside another file"
    if device := next(filter(_DEVICE.fullmatch, path.parts[1:]), None):
        return f"Windows reserves the name {device} for a device"
    return ""
