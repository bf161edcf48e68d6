"""Huge folders, the store's cap, kills and full disks."""

import os
import shutil
import subprocess
import sys
import threading

import pytest

from tests.conftest import TIANSHU
from tests.rewind.disk import edit, run, tree, write
from tests.support.disk import room_for
from tests.support.files import commit, put
from tests.support.model import say
from tests.support.waiting import until
from tianshu_tui.base.atomic_write import write_temp_file
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.rewind.checkpoints import copier, leases, scanning, snapshots


def stored_bytes(home, project):
    """A hard link to one of the project's files takes no space."""

    def sizes(folder):
        return {(status := path.stat()).st_ino: status.st_size for path in folder.rglob("*") if path.is_file()}

    shared = sizes(project)
    return sum(size for inode, size in sizes(home / ".tianshu/checkpoints").items() if inode not in shared)


async def test_a_huge_data_set_is_not_copied_and_the_source_beside_it_still_goes_back(
    start, turn, project, home, configure
):
    configure(checkpoints={"maxMegabytes": 16})
    put(project, {"train.py": "1\n"})
    with open(project / "set.bin", "wb") as sparse:
        sparse.truncate(100 << 30)
    for number in range(60):
        (project / f"part-{number}.bin").write_bytes(os.urandom(400_000))
    user = start()

    for number in range(3):
        await turn(user, "Work", run(f"echo {number} >> train.py"))
    await user.asks("/rewind 1")

    assert (project / "train.py").read_text() == "1\n"
    assert stored_bytes(home, project) < 16 << 20


async def test_with_too_many_files_only_the_file_tools_are_covered_and_the_user_is_told(
    start, turn, project, monkeypatch
):
    monkeypatch.setattr(snapshots, "MAX_NEW_FILES", 20)
    put(project, {f"data/{number}": "" for number in range(30)})
    user = start(attended=False)
    await turn(user, "Work", write("a.txt", "1\n"), run("touch b.txt"))

    await user.asks("/rollback")

    assert not (project / "a.txt").exists() and (project / "b.txt").exists()
    assert "the project has over 20 files" in user.announcements


async def test_many_files_outside_a_repository_go_back(start, turn, project):
    shutil.rmtree(project / ".git")
    put(project, before := {f"data/{number}": f"{number}\r\n" for number in range(500)})
    user = start()
    await turn(user, "Work", run("rm data/1*; echo more >> data/499"))

    await user.asks("/rollback")

    assert tree(project) == before


@pytest.mark.parametrize("cap", [16, 2048], ids=["only linked", "copied"])
async def test_deleting_a_data_folder_goes_back_and_forth_within_the_cap(start, turn, project, home, configure, cap):
    configure(checkpoints={"maxMegabytes": cap})
    commit(project, {".gitignore": "data/\n"})
    put(project, data := {"data/large": os.urandom(17 << 20), "data/small": os.urandom(2 << 20)})
    user = start()
    await turn(user, "Clean up", run("git clean -fdX"))

    await user.asks("/rollback")
    assert all((project / name).read_bytes() == content for name, content in data.items())
    await turn(user, "Look", run("true"))
    assert stored_bytes(home, project) <= cap << 20

    await user.asks("/redo")
    assert not (project / "data").exists()
    await turn(user, "Look", run("true"))
    assert stored_bytes(home, project) <= cap << 20


async def test_a_command_waits_for_the_copy_of_a_large_file_that_it_names(start, turn, project, monkeypatch):
    monkeypatch.setattr(copier, "start_daemon_thread", lambda work: None)  # The background has not got to it yet.
    put(project, {"model.bin": (content := os.urandom(17 << 20))})
    await turn(user := start(), "Work", run("echo oops > model.bin"))

    await user.asks("/rollback")

    assert (project / "model.bin").read_bytes() == content


@pytest.mark.parametrize("has_leases", [True, False])
async def test_a_script_cannot_overwrite_a_file_before_it_is_copied(start, turn, project, monkeypatch, has_leases):
    def once_a_writer_waits(work):
        threading.Thread(target=lambda: (until(work.__self__._leases.awaited), work()), daemon=True).start()

    monkeypatch.setattr(copier, "QUICK_FILES", 0)
    if has_leases and sys.platform == "linux":
        monkeypatch.setattr(copier, "start_daemon_thread", once_a_writer_waits)
    else:
        monkeypatch.setattr(copier, "start_daemon_thread", lambda work: None)
        monkeypatch.setattr(leases, "_lease", lambda path: None)
    put(
        project,
        {"train.sh": "for f in data/*; do echo oops > $f; done", "data/a": "a" * 99_000, "data/b": "b" * 99_000},
    )
    before, user = tree(project), start(Mode.ACCEPT_EDITS)
    await turn(user, "Train", run("sh train.sh"))
    assert tree(project) == before | {"data/a": "oops\n", "data/b": "oops\n"}

    await user.asks("/rollback")

    assert tree(project) == before


async def test_in_the_sandbox_what_has_no_copy_is_read_only_and_asks(
    start, turn, model, project, configure, monkeypatch
):
    configure(checkpoints={"maxMegabytes": 16})
    monkeypatch.setattr(scanning, "MAX_IGNORED_FILES", 2)
    commit(project, {".gitignore": "images/\n", "train.sh": "echo ok > log; echo x > set.bin; echo x > images/0"})
    put(project, {"set.bin": bytes(20 << 20), **{f"images/{number}": "pixels" for number in range(3)}})
    user = start(Mode.ACCEPT_EDITS)

    assert "keeps images, set.bin read-only" in await turn(user, "Train", run("sh train.sh"))
    assert (project / "set.bin").stat().st_size == 20 << 20 and (project / "images/0").read_text() == "pixels"
    assert (project / "log").read_text() == "ok\n"

    model.will(run("echo x > set.bin"), say("Done."))
    user.types("Empty it")
    assert "no room for a copy of set.bin" in (await user.decides("allow")).reason
    await user.waits()
    assert (project / "set.bin").read_text() == "x\n"


@pytest.fixture(params=["too many files", "no room"])
def no_checkpoint(request, project, home, monkeypatch):
    put(project, {"f.txt": "uncommitted\n", "g.txt": "1\n", "h.txt": "1\n"})
    if request.param == "too many files":
        monkeypatch.setattr(snapshots, "MAX_NEW_FILES", 2)
        return "the project has over 2 files"
    put(home, {".tianshu/checkpoints": "Nothing can be written below a file."})
    return "no checkpoint could be taken"


async def test_with_no_checkpoint_the_user_is_asked_once(start, model, project, no_checkpoint):
    user = start(Mode.ACCEPT_EDITS)
    model.will(run("cat f.txt"), run("echo x > f.txt"), run("echo y > g.txt"), say("Done."))
    user.types("Work")

    request = await user.decides("allow")
    assert request.command == "echo x > f.txt" and no_checkpoint in request.reason
    await user.waits()

    assert tree(project) == {"f.txt": "x\n", "g.txt": "y\n", "h.txt": "1\n"}


async def test_with_no_checkpoint_a_headless_command_is_refused(start, turn, project, no_checkpoint):
    await turn(user := start(Mode.ACCEPT_EDITS, attended=False), "Work", run("echo x > f.txt"))

    assert user.results[-1].status == "refused" and no_checkpoint in user.results[-1].output
    assert tree(project)["f.txt"] == "uncommitted\n"


def test_a_headless_rollback_that_leaves_something_exits_with_1(tianshu, model, project, home):
    put(home, {"outside.txt": "1\n"})
    model.will(run("echo 2 | tee a.txt ~/outside.txt"), say("Done."))
    tianshu("--bypass", "-p", "Work")

    done = tianshu("--continue", "-p", "/rollback")

    assert done.returncode == 1 and "outside.txt" in done.stdout + done.stderr and tree(project) == {}


async def test_a_home_folder_is_never_copied(start, turn, home):
    put(home, {".ssh/id_rsa": "secret\n", ".bashrc": "old\n"})
    user = start(folder=home, attended=False)
    await turn(user, "Work", edit(".bashrc", "old", "new"), run("true"))

    await user.asks("/rollback")

    assert (home / ".bashrc").read_text() == "old\n"
    assert not list(home.glob(".tianshu/checkpoints/*/*/snapshots"))


async def test_the_store_stays_under_its_cap_by_dropping_the_oldest_sessions(start, turn, project, home, configure):
    configure(checkpoints={"maxMegabytes": 4})
    user, sizes = start(), []
    for _ in range(24):
        await user.asks("/clear")
        await turn(user, "Work", run("head -c 120000 /dev/urandom > noise"))
        sizes.append(stored_bytes(home, project))

    assert 2 << 20 < max(sizes) <= 4 << 20
    await user.asks("/rollback")
    assert "Restored noise" in user.announcements


def test_after_a_kill_a_headless_rollback_restores_what_is_certain_and_names_the_rest(
    tianshu, model, project, tmp_path
):
    commit(project, {"a.txt": "1\n", "b.txt": "1\n"})
    mark = tmp_path / "reached"
    model.will(edit("a.txt", "1", "2"), run(f"echo 2 > b.txt; touch {mark}; while [ -e {mark} ]; do sleep 0.02; done"))
    with subprocess.Popen([TIANSHU, "--bypass", "-p", "Work"], cwd=project, stdin=subprocess.DEVNULL) as process:
        until(mark.exists)
        process.kill()
    mark.unlink()
    put(project, {"notes.md": "mine\n"})

    answer = tianshu("--continue", "-p", "/rollback").stdout

    assert tree(project) == {"a.txt": "1\n", "b.txt": "2\n", "notes.md": "mine\n"}
    assert "by a command or by you: b.txt" in answer


KILLED_AT_THE_SECOND_FILE = """
import os, sys
from tianshu_tui.rewind.checkpoints import restoring
put = restoring._put
restoring._put = lambda staged, path: os._exit(9) if path.name == "b.txt" else put(staged, path)
import runpy
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


def test_a_rewind_that_was_killed_halfway_can_be_finished_and_leaves_no_litter(tianshu, model, project):
    commit(project, before := {"a.txt": "1\n", "b.txt": "1\n", "c/d.txt": "1\n"})
    model.will(run("echo 2 | tee a.txt b.txt; rm -r c"), say("Done."))
    tianshu("--bypass", "-p", "Work")
    command = [sys.executable, "-c", KILLED_AT_THE_SECOND_FILE, TIANSHU, "--continue", "-p", "/rewind 1"]
    assert subprocess.run(command, cwd=project, stdin=subprocess.DEVNULL).returncode == 9

    tianshu("--continue", "-p", "/rewind 1")

    assert tree(project) == before


async def test_what_a_killed_write_left_is_cleared_by_any_later_session(start, turn, project, monkeypatch):
    commit(project, {"src/a.txt": "1\n", ".gitignore": "*.tmp\n"})
    put(project, {".tianshu-notes.tmp": "mine\n"})
    before, user = tree(project), start()
    staged = write_temp_file(project / "src/a.txt", b"2\n")

    await turn(user, "Work", run("touch src/a.txt"))
    assert staged.exists()  # Another session may be about to rename it.
    monkeypatch.setattr(scanning, "ABANDONED_SECONDS", 0)
    await turn(user, "Work", run("touch src/a.txt"))

    assert tree(project) == before


async def test_on_a_full_disk_going_back_changes_nothing_and_works_later(start, turn, project):
    put(project, {"a.txt": "1\n", "z.txt": "long\n" * 100_000})
    before, user = tree(project), start()
    await turn(user, "Work", run("echo 2 | tee a.txt z.txt"))

    with room_for(200_000):
        await user.asks("/rewind 1")
    assert "Nothing was changed" in user.announcements
    assert tree(project) == {"a.txt": "2\n", "z.txt": "2\n"}

    await user.asks("/rewind 1")
    assert tree(project) == before
