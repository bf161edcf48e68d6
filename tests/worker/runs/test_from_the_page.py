"""An owner on a phone, in real Chromium, with a real worker and repository."""

import asyncio
import os
import subprocess
import threading

import pytest
from playwright.async_api import expect

from tests.remote.team import rows
from tests.server.test_browser import press
from tests.support.browser import sign_in
from tests.support.mcp_servers import Hosted, weather, write_servers
from tests.support.model import call, fail, say
from tests.support.programs import git, require
from tests.support.waiting import until
from tianshu_tui.base.money import money
from tianshu_tui.protocol.ops import Prompt
from tianshu_tui.server.schema import ledger


def writes(name, text="text\n"):
    return call("write_file", path=name, content=text)


@pytest.fixture
async def tab(page, owner):
    """It agrees to every question, and lists them in `asked`."""
    await sign_in(page, owner)
    await page.set_viewport_size({"width": 390, "height": 800})
    page.asked = []
    page.on("dialog", lambda dialog: page.asked.append(dialog.message) or dialog.accept())
    return page


async def opens(tab, owner, task_id, state):
    await tab.goto(f"{owner.server.url}/tasks/{task_id}")
    await expect(tab.locator("#state")).to_have_text(state)


async def pushes(tab, owner, task_id):
    before = owner.task(task_id).last_event
    await press(tab, "Push")
    await asyncio.to_thread(until, lambda: owner.task(task_id).last_event > before)
    task = await asyncio.to_thread(owner.waits, task_id)
    await expect(tab.locator("#state")).to_have_text(task.state)
    return task


async def test_a_refused_push_is_tried_again_and_later_edits_outlast_closing(
    tab, owner, origin, model, start_worker, tmp_path
):
    origin.has_scripts(setup="echo KEY=hunter2 > .env")
    (hook := origin.path / "hooks/pre-receive").write_text("#!/bin/sh\necho Read only >&2; exit 1\n")
    hook.chmod(0o755)
    worker = start_worker()
    model.will(writes("one.txt"), say("Written."))
    await opens(tab, owner, task_id := owner.adds("Write", origin.url), "failed")
    await expect(tab.locator("#transcript")).to_contain_text("may hold secrets: .env")
    await expect(tab.locator("#branch")).to_be_empty()
    hook.unlink()
    task = await pushes(tab, owner, task_id)
    assert (task.state, task.answer, task.commit) == ("done", "Written.", origin.tip(task.branch))
    await expect(tab.locator("#unpushed")).to_be_hidden()

    git(tmp_path, "clone", "-q", "--depth=1", origin.url, shallow := tmp_path / "shallow")
    fetch = await tab.locator("#branch pre").inner_text()
    subprocess.run(fetch, shell=True, cwd=shallow, check=True)
    assert (shallow / "one.txt").exists() and not (shallow / ".env").exists()

    (worker.worktrees(task_id)[0] / "by-hand.txt").write_text("Mine.\n")
    await tab.get_by_role("tab", name="Diff").click()
    await expect(tab.locator(".file summary code")).to_have_text(["by-hand.txt", "one.txt"])
    await expect(tab.locator("#unpushed")).to_be_visible()
    await press(tab, "Close task")
    await expect(tab.locator("#transcript")).to_contain_text("kept for 7 days")
    assert "not pushed" in tab.asked[-1] and "+Mine." in owner.task(task_id).diff
    assert not (await pushes(tab, owner, task_id)).has_unpushed and len(model.requests) == 2
    subprocess.run(fetch, shell=True, cwd=shallow, check=True)
    assert (shallow / "by-hand.txt").exists() and "hunter2" not in git(origin.path, "log", "-p", "--all", "--", ".env")


async def test_a_command_shows_its_output_and_stops_and_a_cancelled_task_s_work_can_be_had(
    tab, owner, origin, model, start_worker
):
    require("bwrap")
    start_worker()
    hold, slow = threading.Event(), call("bash", command="printf '\\033[32m%s\\033[0m\\n' 10%$'\\r'built; sleep 600")
    model.will(writes("draft.txt"), slow, writes("more.txt"), say("Thinking", hold=hold))
    await opens(tab, owner, task_id := owner.adds("Build", origin.url), "running")
    await expect(tab.locator(".live-call > pre:visible")).to_have_text("built")
    await tab.get_by_role("tab", name="Diff").click()
    await tab.locator(".file summary").click()
    await tab.get_by_role("tab", name="Transcript").click()
    await press(tab, "Stop")
    await expect(tab.locator(".prose")).to_contain_text("Think")

    await press(tab, "Cancel task")
    await expect(tab.locator("#unpushed")).to_be_visible()
    hold.set()
    await tab.get_by_role("tab", name="Diff").click()
    await expect(tab.locator(".file summary code")).to_have_text(["draft.txt", "more.txt"])
    await expect(tab.locator(".file[open] summary code")).to_have_text(["more.txt"])
    assert not origin.tip(f"tianshu/{task_id}")
    task = await pushes(tab, owner, task_id)
    assert (task.state, origin.files(task.branch)) == ("cancelled", ["README.md", "draft.txt", "more.txt"])


async def test_what_was_allowed_lasts_and_the_cost_is_the_ledger_s_after_closing(
    tab, owner, origin, model, start_worker, request
):
    origin.has_scripts(setup="yes 0123456789 | head -n 300000 > big.csv")
    request.addfinalizer((hosted := Hosted(lambda _: weather().streamable_http_app())).close)
    worker, run = start_worker(), call("use_tool", name="mcp__weather__get_forecast", arguments={"city": "Oslo"})
    write_servers(worker.home / "mcp.json", weather={"type": "http", "url": hosted.url})
    model.will(run, say("One."), run, say("Two."), say("Three."))
    await opens(tab, owner, task_id := owner.adds("Count", origin.url), "waiting")
    await tab.get_by_role("button", name="for this task").click()
    await expect(tab.locator("#state")).to_have_text("done")
    owner.sends(task_id, Prompt("Again"))
    assert (await asyncio.to_thread(owner.waits, task_id, "done", "waiting")).answer == "Two."

    owner.does(task_id, "close")
    await asyncio.to_thread(until, lambda: not worker.worktrees(task_id))
    owner.sends(task_id, Prompt("Once more"))
    assert (await asyncio.to_thread(owner.waits, task_id)).answer == "Three."
    assert "Two." in model.requests[-1].prompt
    await expect(tab.locator(".prompt")).to_have_text(["Count", "Again", "Once more"])
    charges = [-row.amount / 1e9 for row in rows(owner.server, ledger)[-5:]]
    await expect(tab.locator("#facts")).to_contain_text(money(sum(charges)))
    statuses = [event for event in owner.reads(task_id, times=3) if event["type"] == "status_changed"]
    assert statuses[-1]["cost"] == money(sum(charges))

    await tab.get_by_role("tab", name="Diff").click()
    await expect(tab.locator(".file summary")).to_have_text("big.csv+300000-0not shown: too large")
    await expect(tab.get_by_text("are not shown")).to_be_in_viewport()


async def test_a_stopped_agent_s_work_is_pushed_and_a_push_does_not_undo_a_failure(
    tab, owner, origin, model, start_worker
):
    start_worker()
    model.will(writes("one.txt"), say("Thinking", hold=(hold := threading.Event())))
    await opens(tab, owner, task_id := owner.adds("Write", origin.url), "running")
    await expect(tab.locator(".prose")).to_contain_text("Think")
    await press(tab, "Stop the agent")
    await expect(tab.locator("#state")).to_have_text("failed")
    hold.set()
    assert origin.files(f"tianshu/{task_id}") == ["README.md", "one.txt"]

    (hook := origin.path / "hooks/pre-receive").write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    model.will(writes("two.txt"), fail(400, "No such model"))
    owner.sends(task_id, Prompt("Go on"))
    await expect(tab.locator("#unpushed")).to_be_visible()
    assert (await pushes(tab, owner, task_id)).error.count("was not pushed") == 1
    hook.unlink()
    task = await pushes(tab, owner, task_id)
    assert (task.state, task.pushed) == ("failed", True) and "two.txt" in origin.files(task.branch)
    assert task.error.endswith("No such model (HTTP 400).")
    await expect(tab.locator("#transcript")).not_to_contain_text("/model")


async def test_a_push_of_work_that_has_expired_says_how_to_get_it(tab, owner, origin, model, start_worker):
    worker = start_worker()
    model.will(say("Nothing to do."))
    await opens(tab, owner, task_id := owner.adds("Look", origin.url), "done")
    ((worktree := worker.worktrees(task_id)[0]) / "by-hand.txt").write_text("Mine.\n")
    await press(tab, "Close task")
    await asyncio.to_thread(until, lambda: "is kept" in worker.log.read_text())
    worker.stop()
    os.utime(worktree, (0, 0))
    worker.start()
    await asyncio.to_thread(until, lambda: "brings its work back" in worker.log.read_text())

    task = await pushes(tab, owner, task_id)
    assert (task.state, task.has_unpushed) == ("failed", True) and "+Mine." in task.diff
    subprocess.run(task.error.split("`")[1], shell=True, cwd=origin.clone, check=True)
    assert git(origin.clone, "show", "FETCH_HEAD:by-hand.txt") == "Mine.\n"
