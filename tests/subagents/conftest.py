import json
import threading

import pytest

from tests.support.model import call, say
from tests.support.programs import git


def result(*findings, success=True, confidence=0.9, evidence=(), **how):
    return say(
        json.dumps({"success": success, "findings": findings, "evidence": evidence, "confidence": confidence}), **how
    )


def delegate(kind, *objectives, **more):
    return call("delegate", orders=[{"kind": kind, "objective": objective} for objective in objectives], **more)


def worktrees(project):
    lines = git(project, "worktree", "list", "--porcelain").splitlines()
    return [line.removeprefix("worktree ") for line in lines if line.startswith("worktree ")][1:]


class Scripts(dict):
    """The replies of each subagent, by its objective, and of the parent. Requests are kept in the same way."""

    def __init__(self):
        self.parent, self.requests = [], {}

    def answer(self, request):
        order = next((text for text in request.user_texts if "\nObjective: " in text), "")
        objective = order.rpartition("\nObjective: ")[2]
        self.requests.setdefault(objective, []).append(request)
        replies = self[objective] if objective else self.parent
        reply = replies.pop(0) if replies else say("Done.")
        return reply(request) if callable(reply) else reply

    @property
    def told(self):
        """What the parent got back."""
        return self.requests[""][-1].last_tool_result


@pytest.fixture
def scripts(model):
    scripts = Scripts()
    model.otherwise = scripts.answer
    return scripts


@pytest.fixture
def never():
    """Holds a reply until the test is over."""
    yield (event := threading.Event())
    event.set()


@pytest.fixture
def repository(project):
    (project / "a.py").write_text("one\ntwo\nthree\nfour\nfive\n")
    (project / "b.py").write_text("b\n")
    git(project, "add", ".")
    git(project, "commit", "-qm", "Start")
    return project
