import os
from functools import partial

import pytest

from tests.support import files

# It takes only the words that the real one documents, and like it never pushes.
GH = """#!/bin/sh
here=$(dirname "$0")
echo "$*" >> "$here/calls"
case "$*" in
  "auth status")
    [ ! -e "$here/signed-out" ] || { echo "You are not logged into any GitHub hosts." >&2; exit 1; } ;;
  "pr create --fill")
    if [ -e "$here/opened" ]; then
      printf 'a pull request for branch "b" into branch "main" already exists:\\n%s\\n' "$(cat "$here/opened")" >&2
      exit 1
    fi
    echo https://github.invalid/shop/pull/7 | tee "$here/opened" ;;
  "pr diff 7 --color never") cat "$here/patch" ;;
  *) echo "unknown command: $*" >&2; exit 1 ;;
esac
"""


@pytest.fixture
def commit(project, home):
    """Writes files, given as text or bytes, and commits everything."""
    (home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.invalid\n")
    return partial(files.commit, project)


@pytest.fixture
def gh(tmp_path, monkeypatch):
    """The folder of a stand-in for gh, which is first on the PATH."""
    folder = tmp_path / "gh"
    folder.mkdir()
    (folder / "gh").write_text(GH)
    (folder / "gh").chmod(0o755)
    (folder / "calls").touch()
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    return folder
