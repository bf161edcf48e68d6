import pytest

from tests.support.programs import git
from tests.support.subagents import Scripts


@pytest.fixture
def scripts(model):
    scripts = Scripts()
    model.otherwise = scripts.answer
    return scripts


@pytest.fixture
def repository(project):
    (project / "a.py").write_text("one\ntwo\nthree\nfour\nfive\n")
    (project / "b.py").write_text("b\n")
    git(project, "add", ".")
    git(project, "commit", "-qm", "Start")
    return project
