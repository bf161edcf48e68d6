import shutil

import pytest

from tests.support.model import call, say
from tests.support.programs import require


@pytest.fixture
async def user(model, start):
    return start()


@pytest.fixture
def use(model, user):
    """One turn in which the model calls one tool. Gives the call's result."""

    async def use_tool(tool, /, **arguments):
        model.will(call(tool, **arguments), say("Done."))
        await user.asks("Go on")
        return user.results[-1]

    return use_tool


@pytest.fixture
def lay_out(project):
    """Writes files into the project, from a dict of paths and their text or bytes."""

    def write(files, folder=project):
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)

    return write


@pytest.fixture(params=["ripgrep", "no ripgrep"])
def either_searcher(request, project, tmp_path, monkeypatch):
    if request.param == "ripgrep":
        require("rg")
        return
    programs = tmp_path / "programs"
    programs.mkdir()
    for name in ("git", "bash"):
        (programs / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(programs))
