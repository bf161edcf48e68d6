"""`tianshu task`, all the way to a real worker and back."""

from itertools import islice

import pytest

from tests.support.model import call, fail, say
from tests.support.programs import git, require
from tests.support.waiting import until
from tianshu_tui.protocol.ops import Approve, Prompt


def test_a_task_is_added_and_followed_up_from_the_command_line(
    model, owner, origin, start_worker, tianshu, monkeypatch
):
    start_worker()
    monkeypatch.setenv("TIANSHU_URL", owner.server.url)
    monkeypatch.setenv("TIANSHU_TOKEN", owner.token)
    model.will(call("write_file", path="notes.txt", content="one\n"), say("Written."), say("It says one."))

    task = tianshu("task", "add", "--repo", origin.url, "Take notes").stdout.strip()
    waited = tianshu("task", "wait", task)
    assert (waited.stdout, waited.returncode) == ("Written.\n", 0)
    assert origin.read(f"tianshu/{task}", "notes.txt") == "one\n"

    tianshu("task", "send", task, "What does it say?")
    attached = tianshu("task", "attach", task)
    assert (attached.stdout, attached.returncode) == ("> Take notes\nWritten.\n> What does it say?\nIt says one.\n", 0)
    assert "--local" not in attached.stderr
    assert "/clear" not in attached.stderr


def test_a_refused_push_fails_and_can_be_made_after_closing(model, owner, origin, start_worker, tianshu, monkeypatch):
    (hook := origin.path / "hooks/pre-receive").write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    start_worker()
    monkeypatch.setenv("TIANSHU_URL", owner.server.url)
    monkeypatch.setenv("TIANSHU_TOKEN", owner.token)
    model.will(call("write_file", path="notes.txt", content="one\n"), say("Written."))
    waited = tianshu("task", "wait", task := owner.adds("Take notes", origin.url))
    assert waited.returncode == 1 and "was not pushed" in waited.stderr
    assert f"tianshu task push {task}" in tianshu("task", "close", task).stderr

    hook.unlink()
    assert tianshu("task", "push", task).returncode == 0
    assert owner.waits(task).state == "done" and origin.read(f"tianshu/{task}", "notes.txt") == "one\n"


def test_an_approval_comes_with_the_work_so_far(model, owner, origin, start_worker, tianshu, monkeypatch):
    start_worker()
    monkeypatch.setenv("TIANSHU_URL", owner.server.url)
    monkeypatch.setenv("TIANSHU_TOKEN", owner.token)
    deploy = call("bash", command="git status --short", outside_sandbox=True)
    model.will(call("write_file", path="notes.txt", content="一\n" * 50_000), deploy, say("Deployed."))
    task = owner.waits(owner.adds("Take notes", origin.url), "waiting").id

    assert tianshu("task", "show", task).stdout.count("+一\n") == 50_000
    stranger = owner.server.client(owner.server.add_user(f"not-{task}"))
    assert stranger.get(f"/api/tasks/{task}/diff").status_code == 404

    tianshu("task", "approve", task)
    owner.waits(task)
    assert "?? notes.txt" in model.requests[-1].last_tool_result


def test_a_task_that_fails_before_any_change_leaves_no_branch(model, owner, origin, start_worker):
    start_worker()
    model.will(fail(400, "No."), call("write_file", path="notes.txt", content="one\n"), say("Written."))

    task = owner.waits(owner.adds("Take notes", origin.url))
    assert (task.state, task.pushed, origin.tip(task.branch)) == ("failed", False, "")

    owner.sends(task.id, Prompt("Try again"))
    assert owner.waits(task.id, "done").pushed


@pytest.mark.parametrize(("config", "author"), [("", "Tianshu"), ("[user]\nname = Ada\nemail = a@b.example", "Ada")])
def test_the_agent_can_commit_with_or_without_an_identity(model, owner, origin, start_worker, home, config, author):
    require("bwrap")
    (home / ".gitconfig").write_text(config)
    start_worker()
    model.will(call("bash", command="touch a && git add a && git commit -m Mine"), say("Committed."))

    task = owner.waits(owner.adds("Commit", origin.url))

    assert f"{author}: Mine" in git(origin.path, "log", "--format=%an: %s", task.branch)


def test_two_subagents_ask_in_turn_and_a_crash_voids_what_was_asked(model, owner, origin, start_worker):
    orders = [{"kind": "review", "objective": name} for name in ("one", "two")]

    def reply(request):
        if request.tool_results:
            return say('{"findings": [], "confidence": 1}')
        is_lead = request.user_texts[-1].startswith("Look twice")
        return call("delegate", orders=orders) if is_lead else call("read_file", path=".env")

    def open_requests():
        task = owner.task(task_id)
        with owner.watching(task_id) as events:
            seen = list(islice(events, task.last_event))
        gone = {event["request_id"] for event in seen if event["type"] == "request_withdrawn"}
        return [it["request_id"] for it in seen if it["type"] == "approval_requested" and it["request_id"] not in gone]

    model.otherwise = reply
    origin.commit({".env": "A=1\n"})
    worker, task_id = start_worker(), owner.adds("Look twice", origin.url)
    [void] = until(open_requests)
    worker.kill()
    worker.start()
    until(lambda: void not in open_requests())
    assert owner.sends(task_id, Approve(void, "allow")).status_code == 409

    answered = []
    for _ in orders:
        [request] = until(open_requests)
        assert owner.sends(task_id, Approve(request, "skip")).is_success
        answered.append(request.partition("/")[0])
    assert sorted(answered) == ["review-1", "review-2"] and owner.waits(task_id).state == "done"
