"""Huge folders, the store's cap, kills and full disks."""

import os
import shutil
import subprocess
import sys

from tests.conftest import TIANSHU
from tests.rewind.disk import edit, run, tree, write
from tests.support.disk import room_for
from tests.support.files import commit, put
from tests.support.model import say
from tests.support.waiting import until
from tianshu_tui.base.atomic_write import write_temp_file
from tianshu_tui.rewind.checkpoints import snapshots


def stored_bytes(home):
    return sum(path.stat().st_size for path in (home / ".tianshu/checkpoints").rglob("*") if path.is_file())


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
    assert stored_bytes(home) < 2 << 20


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


async def test_many_files_outside_a_repository_are_packed_and_go_back(start, turn, project, home):
    shutil.rmtree(project / ".git")
    put(project, before := {f"data/{number}": f"{number}\r\n" for number in range(snapshots.MAX_LOOSE_OBJECTS + 1)})
    user = start()
    await turn(user, "Work", run("rm data/1*"))

    await user.asks("/rollback")

    assert tree(project) == before
    assert len(list(home.glob(".tianshu/checkpoints/*/snapshots/objects/*/*"))) < 20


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
        sizes.append(stored_bytes(home))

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
    assert "b.txt was changed either by a command or by you" in answer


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
    monkeypatch.setattr(snapshots, "ABANDONED_SECONDS", 0)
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
