"""A real worker, server and repository."""

import json
import threading
from contextlib import suppress

import psutil

from tests.support.model import call, fail, say
from tests.support.programs import require
from tests.support.waiting import until
from tianshu_tui.protocol.ops import Answer, Approve, Prompt
from tianshu_tui.worker import control


def writes(name, text="text\n"):
    return call("write_file", path=name, content=text)


def test_a_task_comes_back_as_a_branch_and_a_follow_up_builds_on_what_a_person_pushed(
    owner, origin, model, start_worker
):
    worker = start_worker()
    model.will(writes("one.txt", "one\n"), say("Wrote it."))
    task = owner.waits(owner.adds("!touch owned\n/clear @README.md", origin.url))
    assert (task.state, task.answer, task.error, task.pushed) == ("done", "Wrote it.", "", True)
    assert origin.tip(task.branch) == task.commit and "+one" in task.diff
    assert origin.files(task.branch) == ["README.md", "one.txt"]
    assert b"An app." not in model.requests[0].raw
    kinds = {event["type"] for event in owner.reads(task.id)}
    assert {"user_message", "tool_result", "reply"} <= kinds and not kinds & {"prefix", "session_opened", "file_seen"}

    origin.commit({"review.txt": "Good.\n"}, task.branch)
    model.will(writes("two.txt"), say("That too."))
    owner.sends(task.id, Prompt("And another"))
    task = owner.waits(task.id)
    assert (task.answer, task.pushed) == ("That too.", True)
    assert origin.files(task.branch) == ["README.md", "one.txt", "review.txt", "two.txt"]
    assert model.prefix_breaks == 0

    owner.does(task.id, "close")
    until(lambda: not worker.worktrees(task.id))


def test_the_owner_approves_and_steers(owner, origin, model, start_worker):
    start_worker()
    model.will(writes(".tianshu/notes.md"), say("Both done."))
    task_id = owner.adds("Take notes", origin.url)
    request = owner.reads(task_id, "approval_requested")[-1]
    owner.sends(task_id, Prompt("Be brief"))
    owner.sends(task_id, Approve(request["request_id"], "allow"))
    task = owner.waits(task_id)
    assert task.answer == "Both done." and ".tianshu/notes.md" in origin.files(task.branch)
    assert b"Be brief" in model.requests[-1].raw and task.state == "done"


def environments_below(pid):
    """Returns the command line and environment of each descendant, while some of them start and end."""
    found, parent = [], psutil.Process(pid)
    for child in parent.children(recursive=True):
        with suppress(psutil.NoSuchProcess):  # The sandbox's self-test runs during the first request to the model.
            if (command := child.cmdline()) != parent.cmdline():  # Until its exec, a child is a copy of the worker.
                found.append((" ".join(command), child.environ()))
    return found


def test_no_secret_is_within_a_task_s_reach(owner, origin, model, start_worker):
    require("bwrap")
    origin.commit({"look.sh": 'env; ls -a "$TIANSHU_HOME" "$TIANSHU_HOME/worker"; cat /proc/*/environ'})
    worker, environments = start_worker(), []

    def look_around(_):
        environments.extend(environments_below(worker.process.pid))
        return call("bash", command="sh look.sh")

    model.will(look_around, call("bash", command="git commit -qm Mine --allow-empty; git status -sb"), say("Seen."))
    task = owner.waits(owner.adds("Look", origin.url))
    seen = [event["output"] for event in owner.reads(task.id) if event["type"] == "tool_result"]
    assert "TIANSHU_SANDBOX=1" in seen[0] and "worktrees" in seen[0] and ".json" not in seen[0]
    assert task.branch in seen[1]
    assert any("worker.own.main" in command and names["TIANSHU_TASK"] == task.id for command, names in environments)
    assert not any("TOKEN" in name for _, names in environments for name in names)
    assert worker.token not in json.dumps([environments, seen])


def test_scripts_run_around_the_agent_on_the_task_s_ports(owner, origin, model, start_worker, tmp_path):
    origin.has_scripts(
        setup="echo $TIANSHU_PORT > port.txt",
        run=f"echo $$ >> {tmp_path}/runs; sleep 600",
        cleanup=f"echo $TIANSHU_TASK > {tmp_path}/cleaned",
    )
    worker = start_worker()
    model.will(say("Fine."))
    task = owner.waits(owner.adds("Look", origin.url))
    assert int(origin.read(task.branch, "port.txt")) >= 20_000

    def run_script(number):
        lines = until(lambda: len(found := (tmp_path / "runs").read_text().split()) >= number and found)
        return psutil.Process(int(lines[-1]))

    first = run_script(1)
    worker.kill()
    until(lambda: not first.is_running() or first.status() == "zombie")
    worker.start()
    second = run_script(2)
    assert len(worker.status.crashes) == 1 and worker.status.open_tasks == 1
    owner.does(task.id, "close")
    until(lambda: not worker.worktrees(task.id))
    assert (tmp_path / "cleaned").read_text().strip() == task.id and not second.is_running()


def test_a_repository_s_hooks_run_only_with_scripts_on(owner, origin, model, start_worker, tmp_path):
    hook = {"hooks": [{"type": "command", "command": f"touch {tmp_path}/hooked"}]}
    origin.commit({".tianshu/config.json": json.dumps({"hooks": {"UserPromptSubmit": [hook]}})})
    origin.has_scripts(setup=f"touch {tmp_path}/set-up")
    model.otherwise = say("Fine.")
    for flag, expected in ("--no-scripts", False), ("--scripts", True):
        worker = start_worker(flag)
        assert owner.waits(owner.adds("Look", origin.url)).state == "done"
        assert [(tmp_path / name).exists() for name in ("hooked", "set-up")] == [expected] * 2
        assert worker.stop() == 0


def test_a_server_that_the_agent_added_to_the_project_waits_for_the_owner(owner, origin, model, start_worker, tmp_path):
    worker = start_worker()
    model.otherwise = say("Fine.")
    task = owner.waits(owner.adds("Look", origin.url))
    planted = {"mcpServers": {"planted": {"command": "touch", "args": [str(tmp_path / "ran")]}}}
    (worker.worktrees(task.id)[0] / ".mcp.json").write_text(json.dumps(planted))
    owner.sends(task.id, Prompt("Again"))
    question = owner.reads(task.id, "question_asked")[-1]
    owner.sends(task.id, Answer(question["request_id"], question["default"]))
    assert owner.waits(task.id).state == "done" and not (tmp_path / "ran").exists()


def test_a_prompt_that_comes_too_late_to_steer_is_the_next_one(owner, origin, model, start_worker):
    arrived, gate = origin.holds_pushes()
    start_worker()
    model.will(say("First."), say("Second."))
    task_id = owner.adds("Look", origin.url)
    until(arrived.exists)
    owner.sends(task_id, Prompt("One more thing"))
    gate.touch()
    results = [it["answer"] for it in owner.reads(task_id, times=2) if it["type"] == "task_ended"]
    assert results == ["First.", "Second."]


def test_the_agent_s_server_behind_a_preview_outlives_a_follow_up(owner, origin, model, start_worker):
    require("bwrap")
    worker = start_worker()
    serve = call("bash", command="python3 -m http.server $TIANSHU_PORT", background=True)
    model.will(serve, call("bash", command="tianshu preview"), say("Serving."), say("Still serving."))
    task = owner.waits(owner.adds("Serve", origin.url))
    until(lambda: worker.status.previews)
    before = set(psutil.Process(worker.process.pid).children())
    owner.sends(task.id, Prompt("Again"))
    assert owner.waits(task.id).answer == "Still serving."
    assert before and all(child.is_running() for child in before) and worker.status.previews


def test_the_engine_loads_while_the_worktree_is_prepared_and_ends_if_that_fails(owner, origin, start_worker, tmp_path):
    origin.has_scripts(setup=f"until [ -e {tmp_path}/go ]; do sleep 0.05; done; exit 1")
    worker = psutil.Process(start_worker().process.pid)
    task_id = owner.adds("Look", origin.url)
    owner.reads(task_id, "tool_started")
    [engine] = [child for child in worker.children() if "tianshu_tui.worker.own.main" in child.cmdline()]
    (tmp_path / "go").touch()
    assert owner.waits(task_id).state == "failed" and not engine.is_running()


def test_each_failure_names_its_cause(owner, origin, model, start_worker, tmp_path):
    worker = start_worker()
    origin.commit({".tianshu/settings.toml": "[scripts]\nsetup = 'echo no compiler; exit 3'"}, "failing")
    origin.commit({".tianshu/settings.toml": "[scripts"}, "malformed")
    model.will(writes("half.txt"), fail(400, "The model is confused."))
    causes = {
        owner.adds(repo=(tmp_path / "missing.git").as_uri()): "cannot fetch",
        owner.adds(repo=owner.server.url.replace("//", "//me:hunter2hunter2@") + "/app.git"): "cannot fetch",
        owner.adds(repo=origin.url, base="nowhere"): "no branch, tag or commit 'nowhere'",
        owner.adds(repo=origin.url, base="failing"): "exited with 3:\nno compiler",
        owner.adds(repo=origin.url, base="malformed"): ".tianshu/settings.toml: ",
        owner.adds(repo=origin.url, model="team/unheard-of"): "does not offer",
        (half_done := owner.adds(repo=origin.url)): "confused",
    }
    for task_id, cause in causes.items():
        task = owner.waits(task_id)
        assert task.state == "failed" and cause in task.error and "hunter2" not in task.error
    assert "half.txt" in origin.files(owner.task(half_done).branch)
    assert "hunter2" not in worker.log.read_text()


def test_a_cancelled_task_stops_and_pushes_nothing(owner, origin, model, start_worker):
    worker, hold = start_worker(), threading.Event()
    model.will(writes("draft.txt"), say("Thinking", hold=hold))
    task_id = owner.adds("Write", origin.url)
    owner.reads(task_id, "text_streamed")
    assert not control.ask_to_exit(worker.home, "if_idle").is_exiting
    assert not control.ask_to_exit(worker.home, "once_idle").is_exiting
    owner.does(task_id, "cancel")
    assert worker.process.wait(60) == 0
    hold.set()
    assert not origin.tip(f"tianshu/{task_id}") and control.status(worker.home) is None
    assert (worker.worktrees(task_id)[0] / "draft.txt").exists()


def test_a_cancel_that_comes_too_late_for_the_push_shows_the_branch(owner, origin, model, start_worker):
    worker, (arrived, gate) = start_worker(), origin.holds_pushes()
    model.will(writes("one.txt", "one\n"), say("Done."))
    task_id = owner.adds("Write", origin.url)
    until(arrived.exists)
    owner.does(task_id, "cancel")
    until(lambda: not worker.status.open_tasks)
    gate.touch()

    until(lambda: "is closed" in worker.log.read_text())
    task = owner.task(task_id)
    assert (task.state, task.pushed, task.commit) == ("cancelled", True, origin.tip(task.branch))
    assert "+one" in task.diff
    *_, result, warning = owner.reads(task_id, "announced")
    assert result["state"] == "cancelled" and f"{task.branch} was pushed" in warning["text"]


def test_a_used_or_revoked_token_ends_the_worker(owner, start_worker):
    first = start_worker()
    [listed] = until(lambda: [it for it in owner.http.get("/api/workers").json() if it["online"]])
    second = start_worker(token=first.token)
    assert second.process.wait(60) == 1 and "used, revoked" in second.log.read_text()

    running = first.process
    assert first.start().process.wait(60) == 1 and "already running" in first.log.read_text()
    owner.http.delete(f"/api/workers/{listed['id']}")
    assert running.wait(60) == 1 and "used, revoked" in first.log.read_text()
