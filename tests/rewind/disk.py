"""Reading whole trees, and the agent's steps that change them."""

import os
from pathlib import Path

from tests.support.model import call

TEN_LINES = "".join(f"line {number}\n" for number in range(10))


def tree(folder):
    """Each file's text. An executable's name ends in a star, and a link's in an at sign."""
    files = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in (".git", ".tianshu")]
        for path in (Path(parent, name) for name in (*names, *folders)):
            name = path.relative_to(folder).as_posix()
            if path.is_symlink():
                files[f"{name}@"] = os.readlink(path)
            elif path.is_file():
                files[f"{name}*" if path.stat().st_mode & 0o100 else name] = path.read_bytes().decode()
    return files


def repository_state(project):
    return {path: path.read_bytes() for path in (project / ".git").rglob("*") if path.is_file()}


def run(command, **how):
    return call("bash", command=command, **how)


def edit(path, old, new):
    return call("edit_file", path=path, old_string=old, new_string=new)


def write(path, content):
    return call("write_file", path=path, content=content)


def meanwhile(act, reply):
    """The user acts while the model is working out its reply."""

    def answer(_):
        act()
        return reply

    return answer
