"""What the user or another session changed is theirs, and going back leaves it or asks."""

import asyncio
import json
import os
import subprocess
import threading
import time

import pytest

from tests.rewind.disk import TEN_LINES, edit, meanwhile, pause, paused, run, tree, write
from tests.support.files import commit, put
from tests.support.model import call, say
from tests.support.programs import require
from tests.support.waiting import soon, until
from tianshu_tui.rewind.checkpoints import attribution
from tianshu_tui.rewind.checkpoints.change_detector import ChangeDetector


async def test_a_later_hand_edit_is_shown_before_it_is_given_up_and_redo_brings_it_back(start, turn, project):
    commit(project, {"a.py": "x = 1\n"})
    user = start()
    await turn(user, "Set it to 2", edit("a.py", "1", "2"))
    put(project, {"a.py": "x = 3\n", "notes.md": "mine\n"})

    user.types("/rewind 1")
    question = await user.answers("Cancel")
    await user.waits()
    assert "-x = 3\n+x = 1" in question.question
    assert tree(project) == {"a.py": "x = 3\n", "notes.md": "mine\n"}

    user.types("/rewind 1")
    await user.answers("Take back the doubtful")
    await user.waits()
    assert tree(project) == {"a.py": "x = 1\n", "notes.md": "mine\n"}

    await user.asks("/redo")
    assert tree(project) == {"a.py": "x = 3\n", "notes.md": "mine\n"}
    user.types("/rewind 1")
    await user.answers("Go back")
    await user.waits()
    assert tree(project)["a.py"] == "x = 3\n"


def test_a_headless_rollback_leaves_a_clashing_file_and_says_so(tianshu, model, project):
    commit(project, {"a.py": "x = 1\n", "b.py": "y = 1\n"})
    model.will(edit("a.py", "1", "2"), run("sed -i s/1/2/ b.py"), say("Done."))
    tianshu("--bypass", "-p", "Set them to 2")
    put(project, {"a.py": "x = 3\n"})

    result = json.loads(tianshu("--continue", "--output-format", "json", "-p", "/rollback").stdout)

    assert tree(project) == {"a.py": "x = 3\n", "b.py": "y = 1\n"}
    assert "Restored b.py" in result["answer"] and "as the agent's change: a.py" in result["answer"]
    assert result["exit_code"] == 1


async def test_the_users_edits_during_a_turn_stay_even_in_a_file_that_commands_changed(start, turn, project):
    commit(project, {"a.txt": TEN_LINES, "old.txt": "old\n"})

    def user_edits(line):
        put(project, {"a.txt": (project / "a.txt").read_text().replace(line, "mine"), f"{line}.md": "mine\n"})
        (project / "old.txt").unlink(missing_ok=True)

    user = start()
    await turn(
        user,
        "Work",
        run("sed -i 's/line 0/agent/' a.txt"),
        meanwhile(lambda: user_edits("line 2"), run("sed -i 's/line 4/agent/' a.txt; echo agent > 'line 2.md'")),
        meanwhile(lambda: user_edits("line 6"), edit("a.txt", "line 8", "agent")),
    )
    await user.asks("/rollback")

    mine = TEN_LINES.replace("line 2", "mine").replace("line 6", "mine")
    assert tree(project) == {"a.txt": mine, "line 2.md": "mine\n", "line 6.md": "mine\n"}


async def test_a_file_that_the_user_saves_between_two_commands_stays(start, turn, project, any_size):
    commit(project, {"a.txt": "a\n"})

    def save():
        # Until the file system's clock, which is coarse, has passed the end of the command.
        began = time.time()
        until(lambda: put(project, {"notes.md": "mine\n"}) or (project / "notes.md").stat().st_ctime > began)
        until(lambda: time.time() > (project / "notes.md").stat().st_ctime + 0.02)

    user = start(attended=False)  # A scan in the background may come after the save, which is then in doubt.
    await turn(user, "Work", run("echo b > a.txt"), meanwhile(save, run("echo c > c.txt")))
    await user.asks("/rollback")

    assert tree(project) == {"a.txt": "a\n", "notes.md": "mine\n"}


async def test_a_headless_rollback_keeps_a_file_saved_while_a_long_command_ran(start, model, project, monkeypatch):
    monkeypatch.setattr(attribution, "LONG_COMMAND_SECONDS", 0)
    user = start(attended=False)
    model.will(run("touch report.txt; until grep -qs mine *.md; do sleep 0.01; done"), say("Done."))
    user.types("Run the tests")
    await soon((project / "report.txt").exists)
    put(project, {"notes.md": "mine\n"})
    await user.waits()

    await user.asks("/rollback")

    assert tree(project) == {"notes.md": "mine\n"} and "or by you: notes.md" in user.announcements


async def test_an_edit_just_before_a_command_on_that_file_stays(start, turn, project, any_size):
    commit(project, {"a.txt": TEN_LINES})
    mine, user = TEN_LINES.replace("line 2", "mine"), start(attended=False)

    def save():
        put(project, {"a.txt": mine})
        until(lambda: time.time() > (project / "a.txt").stat().st_ctime + 0.02)

    await turn(user, "Work", run("touch b.txt"), meanwhile(save, run("sed -i 's/line 8/agent/' a.txt")))
    await user.asks("/rollback")

    assert tree(project) == {"a.txt": mine}


async def test_the_only_copy_of_a_file_that_a_command_moved_in_is_not_removed(start, turn, project, home, any_size):
    commit(project, {".gitignore": ".env\n", "logo.svg": "old\n", "tool": "run\n"})
    put(project, {".env": "KEY=1\n"})
    put(home, {"thesis.md": "mine\n", "logo.svg": "drawn\n", "sample.txt": "sample\n"})
    for path in (project / ".env", project / "tool", *home.glob("[!.]*")):
        os.utime(path, (1e9, 1e9))
    before, user = tree(project), start(attended=False)
    await turn(user, "Tidy", run("mv .env env.bak; mv ~/thesis.md ~/logo.svg .; mv tool run; chmod +x run"))
    await turn(user, "Copy", run("cp -p ~/sample.txt ."))

    await user.asks("/rewind 1")

    assert tree(project) == before | {"thesis.md": "mine\n", "logo.svg": "drawn\n"}
    assert "that a command moved in: logo.svg" in user.announcements and "thesis.md" in user.announcements


async def test_a_file_saved_while_a_long_command_runs_is_asked_about(start, model, project, monkeypatch, any_size):
    monkeypatch.setattr(attribution, "LONG_COMMAND_SECONDS", 0)
    commit(project, {"mine.py": "1\n"})
    user = start()
    model.will(run("touch report.txt; until grep -qs 2 *.py; do sleep 0.01; done"), say("Done."))
    user.types("Run the tests")
    await soon((project / "report.txt").exists)
    put(project, {"mine.py": "2\n"})
    await user.waits()

    user.types("/rollback")
    question = await user.answers("Go back")
    await user.waits()

    assert "mine.py was changed either by a command or by you" in question.question
    assert tree(project) == {"mine.py": "2\n"}


@pytest.mark.parametrize("wait", ["make test", "cat ../saved"])
async def test_a_file_saved_during_a_short_test_run_or_a_plain_command_stays(start, model, project, any_size, wait):
    require("make")
    commit(project, {"mine.py": "1\n", "old/a.txt": "a\n", "Makefile": "test:\n\tcat ../saved\n"})
    os.mkfifo(project.parent / "saved")
    before, user = tree(project), start(attended=False)
    model.will(run(f"mv old new; sed -i s/a/b/ new/*; {wait}; echo done > report.txt"), say("Done."))
    user.types("Run the tests")
    with await asyncio.to_thread(open, project.parent / "saved", "w"):
        put(project, {"mine.py": "2\n"})
    await user.waits()

    await user.asks("/rollback")

    assert tree(project) == before | {"mine.py": "2\n"}
    assert "by a command or by you: mine.py" in user.announcements


async def test_another_sessions_edits_stay(start, turn, project):
    commit(project, {"a.txt": TEN_LINES})
    one, other = start(), start(start="new")
    await turn(one, "First", run("sed -i 's/line 1/one/' a.txt"))
    await turn(other, "Second", run("sed -i 's/line 8/other/' a.txt; echo b > b.txt"))

    await one.asks("/rewind 1")

    assert tree(project) == {"a.txt": TEN_LINES.replace("line 8", "other"), "b.txt": "b\n"}


async def test_what_changes_while_a_job_runs_is_asked_about(start, turn, project, tmp_path):
    user = start()
    job = f"until [ -e {tmp_path}/go ]; do sleep 0.01; done; echo built > out.txt; sleep 600"
    await turn(user, "Build in the background", run(job, background=True))
    (tmp_path / "go").touch()
    await soon(lambda: tree(project).get("out.txt"))

    user.types("/rollback")
    question = await user.answers("Take back the doubtful")
    await user.waits()

    assert "out.txt was changed either by a command or by you" in question.question
    assert tree(project) == {}


async def test_the_undo_tool_takes_back_edits_but_never_over_the_users(start, turn, project):
    put(project, {"a.txt": "1\n", "b.txt": "1\n"})
    undo, user = call("use_tool", name="undo", arguments={}), start()
    steps = [edit("b.txt", "1", "2"), edit("a.txt", "1", "2"), edit("a.txt", "2", "3"), undo, undo]

    await turn(user, "Work", *steps, meanwhile(lambda: put(project, {"b.txt": "mine\n"}), undo))

    assert tree(project) == {"a.txt": "1\n", "b.txt": "mine\n"}
    assert [result.status for result in user.results[-3:]] == ["ok", "ok", "failed"]


async def test_what_another_session_writes_during_a_command_is_not_even_offered(start, turn, model, project, any_size):
    one, other = start(), start(start="new")
    model.will(run(f"echo 1 > mine.txt; {pause(project)}"))
    one.types("Run the script")
    async with paused(project):
        await turn(other, "Write", *(write(f"{number}.txt", "theirs\n") for number in range(12)))
        model.will(say("Done."))
    await one.waits()

    await one.asks("/rewind 1")

    assert tree(project) == {f"{number}.txt": "theirs\n" for number in range(12)}


async def test_what_another_sessions_script_writes_during_a_command_stays(start, turn, model, project):
    put(project, {"make.sh": "echo theirs > made.txt"})
    one, other = start(attended=False), start(start="new")
    model.will(run(pause(project)))
    one.types("Run the script")
    async with paused(project):
        await turn(other, "Make it", run("sh make.sh"))
        model.will(say("Done."))
    await one.waits()

    await one.asks("/rewind 1")

    assert tree(project)["made.txt"] == "theirs\n" and "or by you: made.txt" in one.announcements


async def test_a_save_during_a_long_run_over_many_files_stays_and_all_are_named(start, model, project, monkeypatch):
    monkeypatch.setattr(attribution, "LONG_COMMAND_SECONDS", 0)
    names = [f"src/{number}.py" for number in range(24)]
    commit(project, dict.fromkeys([*names, "notes.md"], "old\n") | {"format.sh": "sed -i s/old/new/ src/*"})
    user = start(attended=False)
    model.will(run(f"sh format.sh; {pause(project)}"), say("Done."))
    user.types("Format")
    async with paused(project):
        put(project, {"notes.md": "mine\n"})
    await user.waits()

    await user.asks("/rollback")

    assert tree(project)["notes.md"] == "mine\n" and all(name in user.announcements for name in [*names, "notes.md"])


async def test_redo_returns_files_without_undoing_a_later_turn(start, turn, model, project):
    user = start()
    await turn(user, "One", run("echo 1 | tee a.txt b.txt c.txt"))
    await user.asks("/rollback")
    await turn(user, "Two", write("later.txt", "2\n"))

    await user.asks("/redo b.txt")
    assert tree(project) == {"b.txt": "1\n", "later.txt": "2\n"}
    await user.asks("/redo")
    assert tree(project) == {"a.txt": "1\n", "b.txt": "1\n", "c.txt": "1\n", "later.txt": "2\n"}
    await turn(user, "Three")
    assert "Two" in model.requests[-1].user_texts


async def test_an_ignored_file_that_the_command_did_not_name_stays_and_an_open_one_always(start, turn, project):
    commit(project, {".gitignore": "*.db\n*.log\n", "work.sh": "echo 2 >> dev.log"})
    put(project, {"dev.log": "1\n", "live.db": "1\n"})
    user = start()
    with open(project / "live.db", "a") as file, subprocess.Popen("cat", stdin=subprocess.PIPE, stdout=file):
        await turn(user, "Work", run("sh work.sh; echo 2 >> live.db"))
        user.types("/rollback")
        question = await user.answers("Go back")
        await user.waits()
        assert "a running program has it open: live.db" in question.question
        assert tree(project)["dev.log"] == "1\n2\n"

        user.types("/rollback")
        await user.answers("Take back the doubtful")
        await user.waits()

    assert (tree(project)["dev.log"], tree(project)["live.db"]) == ("1\n", "1\n2\n")


@pytest.mark.parametrize("then", [[], [edit("a.txt", "agent", "again")]], ids=["the turn's end", "an edit"])
async def test_what_follows_a_command_waits_until_its_changes_are_logged(
    start, model, project, monkeypatch, then, any_size
):
    commit(project, {"a.txt": TEN_LINES})
    scanned, copy = threading.Event(), ChangeDetector._copy_to_session

    def slowly(detector, changes):
        if changes:
            scanned.set()
            time.sleep(0.3)
        copy(detector, changes)

    monkeypatch.setattr(ChangeDetector, "_copy_to_session", slowly)
    first, *rest = *then, say("Done.")
    model.will(run("sed -i 's/line 0/agent/' a.txt"), meanwhile(lambda: scanned.wait(30), first), *rest)
    await (user := start()).asks("Work")

    put(project, {"a.txt": (project / "a.txt").read_text().replace("line 8", "mine")})
    await user.asks("/rollback")

    assert tree(project) == {"a.txt": TEN_LINES.replace("line 8", "mine")}
