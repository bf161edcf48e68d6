import sys

import pytest

from tests.support.model import call

PYTEST = f"{sys.executable} -m pytest -q -p no:cacheprovider"
CHECK = call("bash", command="sh check.sh")


def bash(command, **how):
    return call("bash", command=command, **how)


def write(text, path="answer.py"):
    return call("write_file", path=path, content=text)


@pytest.fixture
def checked(project):
    """A project whose check passes once answer.py holds 42."""
    (project / "check.sh").write_text("grep -q 42 answer.py\n")
    (project / "Makefile").write_text("test:\n\t@sh check.sh\n")
    return project
