"""Reading whole trees, and the agent's steps that change them."""

import os
from contextlib import asynccontextmanager
from pathlib import Path

from tests.support.model import call
from tests.support.programs import git
from tests.support.waiting import soon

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


def git_state(project):
    """What a person sees of a repository: refs, HEAD, the stash, the index and any operation that is under way."""
    questions = ["for-each-ref", "stash list", "ls-files --stage", "status --short --branch", "log --all --format=%H"]
    return [git(project, *words.split()) for words in questions], (project / ".git/rebase-merge").exists()


def pause(project):
    """A command that goes on only once `paused` is left. It is a script, so nobody can tell what it changes."""
    mark = project.parent / "paused"
    (project.parent / "pause").write_text(f"touch {mark}; while [ -e {mark} ]; do sleep 0.01; done")
    return f"sh {project.parent}/pause"


@asynccontextmanager
async def paused(project):
    await soon((mark := project.parent / "paused").exists)
    try:
        yield
    finally:
        mark.unlink()
