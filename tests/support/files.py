"""Laying files out. Content is text or bytes."""

from tests.support.programs import git


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def put(folder, files):
    for name, content in files.items():
        save(folder / name, content)


def commit(folder, files):
    put(folder, files)
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "Add files")
