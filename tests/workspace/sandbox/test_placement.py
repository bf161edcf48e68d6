"""Which commands leave the sandbox, and what happens where there is none."""

from pathlib import Path

import pytest

from tests.support.programs import git
from tianshu_tui.protocol.events import StatusChanged
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.widgets.status import StatusBar

WHERE = "make -s where"


@pytest.fixture(autouse=True)
def makefile(project):
    (project / "Makefile").write_text("where:\n\t@echo $${TIANSHU_SANDBOX:+in}side\n")


@pytest.fixture
def remote(project, tmp_path):
    git(tmp_path, "init", "-q", "--bare", "remote.git")
    git(project, "remote", "add", "origin", str(tmp_path / "remote.git"))
    git(project, "commit", "-q", "--allow-empty", "-m", "Start")
    return tmp_path / "remote.git"


async def test_outside_sandbox_asks_each_time_whatever_the_rules_allow(open_work):
    work = open_work(allow=("bash",))

    work.begins(WHERE, outside_sandbox=True)
    request = await work.user.decides("allow")

    assert await work.result() == "side"
    assert "outside the sandbox" in request.reason
    assert not request.session_scope
    assert await work.runs(WHERE) == "inside"


async def test_an_approved_push_and_an_approved_look_at_a_secret_work(work, project, remote):
    (project / ".env").write_text("A=1")

    for command in ("git push -qu origin main", "cat .env"):
        work.begins(command)
        assert "outside the sandbox" in (await work.user.decides("allow")).reason
        text = await work.result()

    assert text == "A=1"
    assert "main" in git(remote, "branch")


async def test_a_rule_that_spells_out_a_push_takes_nothing_else_out_with_it(open_work, remote):
    work = open_work(allow=("bash(git push:*)",), attended=False)

    assert "Not run" in await work.runs(f"git push -q origin main; {WHERE}")
    await work.runs("git push -q origin main")

    assert "main" in git(remote, "branch")


@pytest.mark.parametrize(("mode", "command"), [(Mode.DEFAULT, WHERE), (Mode.ACCEPT_EDITS, f"git stash clear; {WHERE}")])
async def test_an_approved_command_that_needs_only_the_project_stays_inside(open_work, mode, command):
    work = open_work(mode)

    work.begins(command)
    request = await work.user.decides("allow")

    assert await work.result() == "inside"
    assert "outside" not in request.reason


async def test_bypass_starts_no_sandbox(open_work, tmp_path, monkeypatch):
    (temp := tmp_path / "temp").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temp))

    assert await open_work(Mode.BYPASS).runs(WHERE) == "side"
    assert not list(temp.iterdir())


async def test_without_bubblewrap_commands_ask_and_the_user_is_told_how_to_get_it(open_work, no_sandbox):
    work = open_work()

    status = await work.user.sees(StatusChanged, lambda status: status.no_sandbox)
    await work.user.asks("/status")
    assert "Makefile" in await work.runs("ls")
    work.begins(WHERE)
    await work.user.decides("allow")

    assert await work.result() == "side"
    assert "apt install bubblewrap" in work.user.announcements
    bar = StatusBar()
    bar.status = status
    assert "no sandbox: install bubblewrap" in bar.draw(80)[0].text


async def test_a_bubblewrap_that_the_system_forbids_is_quoted(open_work, tmp_path, monkeypatch):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setattr("tianshu_tui.workspace.sandbox.bubblewrap._SYSTEM_PATH", f"{tmp_path}:/usr/bin")
    user = open_work().user

    await user.asks("/sandbox")

    assert "setting up uid map" in user.announcements
    assert "user namespaces" in user.announcements


async def test_the_home_folder_as_a_project_gets_no_sandbox_so_commands_ask(open_work, home):
    work = open_work(folder=home)

    work.begins("make")
    await work.user.decides("skip")
    await work.result()

    assert work.user.saw(StatusChanged)[-1].no_sandbox == "the project holds your home folder"


async def test_the_log_keeps_why_an_approved_call_asked(work):
    work.begins("git reset --hard")
    await work.user.decides("allow")
    await work.result()

    stored = next(Path.home().glob(".tianshu/sessions/**/*.jsonl")).read_text()
    assert "discards uncommitted work" in stored
