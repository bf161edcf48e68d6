"""`tianshu task`, against a real server. The test plays the worker."""

import asyncio
import json
import os
import subprocess
import sys

import pytest

from tests.app.sitting import Sitting
from tests.app.window import Window
from tests.conftest import TIANSHU
from tests.remote.team import Balancer
from tests.support.server import free_port
from tests.support.waiting import until
from tests.support.workers import DIFF, HandWorker, Owner, Run
from tianshu_tui.app import TianshuApp
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.protocol.entries import Reply, ToolResult, TurnEnded, UserMessage
from tianshu_tui.protocol.events import ApprovalRequested, EngineClosed, QuestionAsked, RequestWithdrawn, TextStreamed
from tianshu_tui.protocol.ops import Answer, Approve, Interrupt
from tianshu_tui.protocol.tasks import TaskEnded
from tianshu_tui.remote.account import ServerAccess
from tianshu_tui.remote.client import ServerClient
from tianshu_tui.remote.task_engine import TaskEngine

REPO = "https://git.example/shop.git"
ESCAPES = "\x1b]0;owned\x07[bold]"
ASKING = ApprovalRequested("r1", "bash", "deploy", "It uses the network.", command=f"make deploy {ESCAPES}")
PUSHED = {"base": "b", "commit": "c", "pushed": True, "diff": DIFF}


@pytest.fixture
def ada(serve, monkeypatch):
    server = serve(port=free_port())
    owner = Owner(server, server.add_user("ada"))
    monkeypatch.setenv("TIANSHU_URL", server.url)
    monkeypatch.setenv("TIANSHU_TOKEN", owner.token)
    return owner


def test_a_relative_repository_is_the_one_where_the_command_ran(ada, tianshu, project):
    assert ada.task(tianshu("task", "add", "--repo", ".", "Tidy up").stdout.strip()).repo == str(project.resolve())


def test_a_script_adds_a_task_answers_it_follows_up_and_reads_the_result(ada, tianshu):
    added = tianshu("task", "add", "--repo", REPO, "--base", "v1", "-", stdin="\ufeff修复 the totals\n")
    task = added.stdout.removesuffix("\n")
    assert (ada.task(task).prompt, added.returncode) == ("修复 the totals", 0)
    assert "No worker is online" in added.stderr

    run = Run(ada.enrols())
    assert run.lease.request.base == "v1"
    run.reports(UserMessage("修复 the totals"), {"type": "hologram"}, ASKING)
    shown = tianshu("task", "show", task).stdout
    assert "make deploy \\x1b]0;owned\\x07[bold]" in shown
    assert f"`tianshu task approve {task} r1`" in shown
    assert "no such approval" in tianshu("task", "approve", task, "r0").stderr
    assert tianshu("task", "approve", task, "--skip").stdout.startswith("Skipped bash: make deploy \\x1b")
    assert run.hears() == Approve("r1", "skip")

    run.reports(QuestionAsked("q1", "Round how?", ("up", "down")))
    assert "not one of the choices" in tianshu("task", "answer", task, "sideways").stderr
    tianshu("task", "answer", task, "up")
    assert run.hears() == Answer("q1", "up")
    assert "Wait for its result" in tianshu("task", "close", task).stderr

    run.reports(ToolResult("c1", "edit_file", "ok", title="total.py"), Reply(f"Fixed {ESCAPES}"))
    run.ends("Fixed.", **PUSHED)
    result = json.loads(tianshu("task", "show", task, "--json").stdout)
    assert (result["state"], result["branch"], result["diff"]) == ("done", f"tianshu/{task}", DIFF)
    attached = tianshu("task", "attach", task)
    assert (attached.stdout, attached.returncode) == ("> 修复 the totals\nFixed \\x1b]0;owned\\x07[bold]\n", 0)
    assert attached.stderr == f"Started on box.\n[edit_file] total.py - ok\nDone. Pushed tianshu/{task}.\n"

    other = tianshu("task", "add", "--repo", REPO, "--agent", "codex", "Port it")
    assert "offers codex" in other.stderr
    tianshu("task", "send", task, "Add a test")
    assert (ada.task(task).state, ada.task(task).prompt) == ("queued", "Add a test")
    tianshu("task", "cancel", task)
    listed = [line.split()[:2] for line in tianshu("task", "list").stdout.splitlines()]
    assert listed == [[other.stdout.strip(), "queued"], [task, "cancelled"]]
    waited = tianshu("task", "wait", task)
    assert (waited.stderr, waited.returncode) == ("Cancelled.\n", 1)


def test_mistakes_exit_1_with_their_cause(ada, tianshu, monkeypatch):
    def complaint(*arguments):
        done = tianshu("task", *arguments)
        assert (done.returncode, done.stdout, "Traceback" in done.stderr) == (1, "", False)
        return done.stderr

    assert "prompt is empty" in complaint("add", "--repo", REPO, " ")
    assert "hyphen" in complaint("add", "--repo=--upload-pack=x", "Fix it")
    assert "no such task" in complaint("wait", "0123456789ab")
    assert "not a task's id" in complaint("cancel", "")
    monkeypatch.setenv("TIANSHU_TOKEN", "wrong")
    assert "tianshu login" in complaint("list")
    ada.server.kill()
    assert "Cannot reach" in complaint("add", "--repo", REPO, "Fix it")


def test_waiting_outlasts_a_restart_and_a_result_that_a_late_prompt_overtook(ada, serve, tianshu, tmp_path):
    task, worker, log = ada.adds(), ada.enrols(), tmp_path / "stderr"
    run = Run(worker)
    run.reports(ASKING)
    with log.open("w") as stderr:
        waiting = subprocess.Popen([TIANSHU, "task", "wait", task], stdout=subprocess.PIPE, stderr=stderr, text=True)
    try:
        until(lambda: "waits for an approval" in log.read_text())
        ada.server.kill()
        until(lambda: "Trying again" in log.read_text())
        assert serve(port=ada.http.base_url.port).url
        until(lambda: "The server is back" in log.read_text())
        tianshu("task", "send", task, "One more thing")
        run.ends("The first answer.")
        Run(worker).ends("The second answer.")
        assert (waiting.communicate(timeout=60)[0], waiting.returncode) == ("The second answer.\n", 0)
    finally:
        waiting.kill()
    assert log.read_text().count("waits for an approval") == 1


def test_two_approvals_are_answered_apart_and_one_dies_with_its_worker(ada, tianshu, tmp_path):
    task, worker, log = ada.adds(), ada.enrols(), tmp_path / "stderr"
    run = Run(worker)
    run.reports(ASKING, ApprovalRequested("r2", "bash", "", "It deletes.", command="rm -r build"))
    with log.open("w") as stderr:
        waiting = subprocess.Popen([TIANSHU, "task", "wait", task], stdout=subprocess.DEVNULL, stderr=stderr)
    try:
        until(lambda: log.read_text().count("waits for an approval") == 2)
        assert tianshu("task", "show", task).stdout.count("waits for an approval") == 2
        assert tianshu("task", "approve", task, "r2").stdout == "Allowed bash: rm -r build\n"
        shown = tianshu("task", "show", task).stdout
        assert "make deploy" in shown and "rm -r" not in shown and ada.task(task).state == "waiting"

        restarted = HandWorker(ada.server, worker.name, worker.secret)
        restarted.beats(room=0, is_first=True)
        until(lambda: "r1 no longer needs an answer" in log.read_text())
        shown = tianshu("task", "show", task).stdout
        assert "queued" in shown and "approval" not in shown
        assert "no such approval" in tianshu("task", "approve", task, "r1").stderr
        Run(restarted).ends("Done without.")
        assert waiting.wait(60) == 0
    finally:
        waiting.kill()


def test_the_commands_load_neither_the_server_nor_the_app():
    code = "import sys, tianshu_tui.cli.task; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "httpx" in loaded
    assert not {"fastapi", "sqlalchemy", "textual", "rich", "tianshu_tui.engine.local"}.intersection(loaded)


async def test_attaching_shows_the_past_answers_steers_and_misses_nothing_when_the_line_drops(ada, home):
    task = ada.adds("Fix the totals")
    run = Run(worker := ada.enrols())
    old = ApprovalRequested("r0", "bash", "long settled", "")
    run.reports(
        UserMessage("Fix the totals"), Reply("I will look."), old, RequestWithdrawn("r0"), EngineClosed(), ASKING
    )

    async def heard():
        return await asyncio.to_thread(run.hears)

    async with Balancer(ada.server) as line:
        server = ServerClient(ServerAccess(line.url, ada.token), Credentials(home))
        async with TianshuApp(lambda: TaskEngine(server, ada.task(task))).run_test(size=(100, 40)) as pilot:
            user = Sitting(pilot)
            await user.sees("make deploy \\x1b]0;owned\\x07[bold]")
            assert "I will look." in user.screen and "long settled" not in user.screen
            await user.until(lambda: user.app.session.dialog.armed)
            user.presses("y")
            assert await heard() == Approve("r1", "allow")

            run.reports(TextStreamed("one "))
            await user.sees("one")
            line.drop_connections()
            run.reports(TextStreamed("two "), TextStreamed("three"))
            await user.sees("one two three")
            assert user.screen.count("one") == 1

            user.sends("Use Decimal")
            assert (await heard()).text == "Use Decimal"
            user.presses("escape")
            assert await heard() == Interrupt()
            run.reports(Reply("one two three"), TurnEnded("done"))
            run.ends(**PUSHED)
            await user.sees_the_turn_end(f"Done. Pushed tianshu/{task}.")

            user.presses("shift+tab")
            await user.sees("A task's mode is fixed")
            user.sends("/rewind")
            await user.sees("/rewind does not work on a task")
            user.sends("/diff")
            await user.sees("round(total, 2)")
            user.presses("c", *"Why 2?", "enter", "enter")
            await user.until(lambda: ada.task(task).state == "queued")
            run = Run(worker)
            assert run.lease.request.prompt.endswith(
                "total.py:1\n-return total\n+return round(total, 2)\nComment: Why 2?"
            )

            run.reports(UserMessage("Why 2?"), QuestionAsked("q1", "Which currency?", ("EUR", "JPY")))
            await user.sees("Which currency?")
            run.reports(TaskEnded("failed", error="The disk is full."))
            await user.sees_the_turn_end("Failed. The disk is full.")
            await user.until(lambda: "Which currency?" not in user.screen)

            ada.http.post(f"/api/tasks/{task}/ops", json={"type": "prompt", "text": "Again"})
            ada.http.post(f"/api/tasks/{task}/cancel")
            user.sends("Too late")
            await user.sees("The task was cancelled.")
            await user.until(lambda: user.draft == "Too late")
            await user.quits()


def test_leaving_the_app_leaves_the_task_running(ada, project):
    task = ada.adds()
    Run(ada.enrols()).reports(UserMessage("Fix it"), TextStreamed("Working on it"))
    window = Window(project, (TIANSHU, "task", "attach", task))
    try:
        window.sees("Working on it")
        window.types(b"\x03")
        window.shows(f"Come back with: tianshu task attach {task}".encode())
        assert (window.app.wait(60), window.is_restored(), ada.task(task).state) == (0, True, "running")
    finally:
        window.close()


@pytest.mark.parametrize("action", ["close", "delete"])
def test_in_a_terminal_unpushed_changes_are_given_up_only_on_a_yes(ada, action):
    task, run = ada.adds(), Run(ada.enrols())
    run.ends(**PUSHED | {"pushed": False, "error": "Refused."})

    def types(answer):
        keyboard, device = os.openpty()
        os.write(keyboard, answer)
        status = subprocess.run([TIANSHU, "task", action, task], stdin=device, stderr=device, timeout=60).returncode
        shown = os.read(keyboard, 4096)
        os.close(keyboard), os.close(device)
        assert b"changes that are not pushed" in shown
        return status

    assert types(b"\n") != 0 and ada.task(task).is_open
    assert types(b"y\n") == 0 and not ada.http.get(f"/api/tasks/{task}").json().get("is_open")


def test_a_push_that_is_asked_for_twice_succeeds_twice_and_runs_once(ada, tianshu):
    task, worker = ada.adds(), ada.enrols()
    Run(worker).ends("Fixed.", **PUSHED | {"pushed": False, "error": "Refused."})
    assert [tianshu("task", "push", task).returncode for _ in range(2)] == [0, 0]
    Run(worker).ends(**PUSHED)
    result = ada.task(task)
    assert (result.state, result.answer, result.error) == ("done", "Fixed.", "")
