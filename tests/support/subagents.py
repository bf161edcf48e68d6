"""Scripts for a parent and its subagents, who all ask the one model."""

import json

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
    """The replies of each subagent, by its objective. The parent's are under "". Requests are kept in the same way."""

    def __init__(self):
        self.requests = {}

    def answer(self, request):
        order = next((text for text in request.user_texts if "\nObjective: " in text), "")
        name = order and self.name_in(order)
        self.requests.setdefault(name, []).append(request)
        reply = self[name].pop(0) if self.get(name) else say("Done.")
        return reply(request) if callable(reply) else reply

    def name_in(self, order):
        return order.rpartition("\nObjective: ")[2]

    @property
    def told(self):
        """What the parent got back."""
        return self.requests[""][-1].last_tool_result
