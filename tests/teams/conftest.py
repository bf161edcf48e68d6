import re
import shlex
import sys

import pytest

from tests.subagents.conftest import never  # noqa: F401
from tests.support.model import say
from tests.support.programs import git


class Cast(dict):
    """Each subagent's replies, by its seat or the first word of its objective. The session's own are under ""."""

    def __init__(self):
        self.requests = {}

    def answer(self, request):
        order = next((text for text in request.user_texts if "\nObjective: " in text), "")
        named = re.search(r"You are the (\S+) seat", order) or re.search(r"\nObjective: (\S+)", order)
        name = named[1] if named else ""
        self.requests.setdefault(name, []).append(request)
        reply = self[name].pop(0) if self.get(name) else say("Done.")
        return reply(request) if callable(reply) else reply

    @property
    def told(self):
        return self.requests[""][-1].last_tool_result


@pytest.fixture
def cast(model):
    cast = Cast()
    model.otherwise = cast.answer
    return cast


@pytest.fixture
def shop(project, configure):
    """A repository with a passing test, which ignores nothing."""
    (project / "cart.py").write_text("def total(prices):\n    return sum(prices)\n")
    (project / "test_cart.py").write_text(
        "import unittest\n\nimport cart\n\n\nclass Cart(unittest.TestCase):\n"
        "    def test_total(self):\n        self.assertEqual(cart.total([1, 2]), 3)\n"
    )
    git(project, "add", ".")
    git(project, "commit", "-qm", "Start")
    configure(agent={"checks": [f"{shlex.quote(sys.executable)} -m unittest"]})
    return project
