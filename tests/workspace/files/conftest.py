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
