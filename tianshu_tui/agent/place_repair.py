"""Repairs those spellings of a path or a working folder that only the disk or the shell's state can settle."""

import os
import re
import shlex

from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.workspace.files.known_files import Files
from tianshu_tui.workspace.shell import Shell

_FOLDER_KEYS = ("workdir", "cwd", "workingdirectory", "workingdir", "directory", "dir", "dirpath")


def meant_path(files: Files, written: str, *, creates: bool) -> str:
    """Models copy the `@` of a mention, and use backslashes as Windows or a shell does. A real name always wins."""

    def exists(text: str) -> bool:
        return bool(text) and os.path.lexists(files.target(text).given)

    if not re.search(r"^@|\\", written) or exists(written):
        return written
    path, top = written, re.split(r"[/\\]", written)[0]
    if top.startswith("@") and not exists(top) and (top == "@" or exists(top[1:])):
        path = written[1:]
        if creates:  # A new `@types` may well be meant to stand beside `types`.
            raise ToolError(f"Nothing was written. Give the path as {path}, or as ./{written} if the @ belongs to it.")
    if os.sep == "\\" or "\\" not in path or exists(path):
        return path
    slashed, unescaped = re.sub(r"\\+", "/", path), re.sub(r"\\(\W)", r"\1", path)
    if len(found := [text for text in (slashed, unescaped) if exists(text)]) == 1:
        return found[0]
    if not found and not re.search(r"/\\|\\[^\w.\\]", path) and exists(path.partition("\\")[0]):
        return slashed
    if creates and not written.startswith("./"):
        raise ToolError(f"Nothing was written. Put / between folders, or ./ before a name with a backslash: {written}")
    return path


def with_folder_in_command(files: Files, shell: Shell, written: Json) -> Json:
    """Other agents' shell tools take a folder for one call. As a `cd`, it is seen by rules, hooks and the user."""
    keys = [key for key in written if key.replace("_", "").lower() in _FOLDER_KEYS]
    command = written.get("command")
    if len(keys) != 1 or not isinstance(command, str) or not isinstance(folder := written[keys[0]], str):
        return written
    arguments = {key: value for key, value in written.items() if key not in keys}
    # After a `cd`, a relative folder could start from there, or from where the file tools' paths do.
    is_clear = os.path.isabs(os.path.expanduser(folder)) or shell.cwd == files.paths.launch
    place = files.target(meant_path(files, folder, creates=False)).path
    if not folder or (is_clear and place == shell.cwd):
        return arguments
    if not is_clear or shell.description == "PowerShell":
        raise ToolError(f"bash takes no {keys[0]}, so nothing ran. The shell is in {shell.cwd}; use `cd` to leave it.")
    # The braces keep every part of a list from running if the `cd` fails, and the subshell undoes the `cd`.
    body = f"{{\n{command}\n}}" if re.search(r"[;&|#\n\\]", command) else command
    name = files.private.name(place) if files.private else str(place)
    return arguments | {"command": f"(cd {shlex.quote(name)} && {body})"}
