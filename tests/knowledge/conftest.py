import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.model import call, say
from tests.support.programs import IN_CI, require

TOOLS = Path(__file__).parents[2] / ".ci/tools"
NODE = shutil.which("node")


@pytest.fixture
def uses(model):
    """A turn of one call. Returns its result."""

    async def use(user, tool, **arguments):
        model.will(call(tool, **arguments), say("Done."))
        await user.asks("Go on")
        return user.results[-1]

    return use


@pytest.fixture
def real_servers(monkeypatch, configure):
    folders = [TOOLS / "node_modules/.bin", Path(NODE or "/").parent, os.environ["PATH"]]
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)))
    require("pyright-langserver")
    require("typescript-language-server")
    configure(lsp={"waitSeconds": 50})


@pytest.fixture
def no_extra(monkeypatch):
    """An installation without the `embeddings` extra."""
    monkeypatch.setitem(sys.modules, "fastembed", None)


@pytest.fixture
def embedding_model(home):
    if not (TOOLS / "models").exists():
        (pytest.fail if IN_CI else pytest.skip)("the embedding model is missing; .ci/install-tools fetches it")
    (home / ".tianshu").mkdir(exist_ok=True)
    (home / ".tianshu/models").symlink_to(TOOLS / "models")
