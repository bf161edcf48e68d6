import re
import shlex
import sys

import pytest

from tests.support.programs import git
from tests.support.subagents import Scripts


class Cast(Scripts):
    """Knows a subagent by its seat, or the first word of its objective."""

    def name_in(self, order):
        return (
            re.search(r"You are the (\S+) (?:seat )?of a council", order) or re.search(r"\nObjective: (\S+)", order)
        )[1]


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
