"""What going back does to the disk."""

import os
import shutil
import stat

import pytest

from tests.rewind.disk import edit, repository_state, run, tree, write
from tests.support.files import commit, put
from tests.support.model import say
from tests.support.programs import git
from tianshu_tui.protocol.events import Announced
from tianshu_tui.protocol.modes import Mode


def errors(user):
    return [event.text for event in user.saw(Announced) if event.level == "error"]


@pytest.mark.parametrize("repository", [True, False])
async def test_whatever_tools_and_commands_did_goes_back_and_forth(start, turn, project, repository, any_size):
    files = {"café [1].txt": "old\n", "b.txt": "b\n", "gone/c.txt": "c\n", "dir/d.txt": "d\n", "x.sh": "x", "f": "f"}
    commit(project, {**files, ".gitignore": "*.local\n"})
    put(project, {"untracked.txt": "u\n", "my.local": "old\n", ":(top)100%41": "p", os.fsdecode(b"caf\xe9"): "e"})
    if not repository:
        shutil.rmtree(project / ".git")
    before, user = tree(project), start()

    await turn(
        user,
        "Make a mess",
        edit("café [1].txt", "old", "new"),
        edit("my.local", "old", "new"),
        run("sed -i s/b/B/ b.txt; echo more >> my.local; rm -r gone untracked.txt :* caf?; mv dir moved"),
        run("chmod +x x.sh; ln -s b.txt link; rm f; mkdir -p f/g; echo 1 > f/g/h; echo flat > gone"),
        write("new/deep/file.txt", "new\n"),
        edit("b.txt", "B", "BB"),
    )
    after = tree(project)
    assert {result.status for result in user.results} == {"ok"}
    await user.asks("/rewind 1")
    assert tree(project) == before
    assert not (project / "new").exists()

    await user.asks("/redo")
    assert tree(project) == after


async def test_what_commands_do_in_ignored_and_added_folders_is_named(start, turn, project, home, any_size):
    clean = "echo 2 | tee data/set.csv .env dist/kept.js ../library/old.py ../library/new.py; rm -r runs\n"
    commit(project, {"dist/kept.js": "1\n", "clean.sh": clean})
    put(project, {".gitignore": "data/\nruns/\n.env\n", "data/set.csv": "1\n", "runs/1/log": "1\n", ".env": "1\n"})
    put(project.parent, {"library/old.py": "1\n", "library/same.py": "1\n", "home/.profile": "1\n"})
    user = start(attended=False, add_dirs=(project.parent / "library",))
    await turn(user, "Work", run("sh clean.sh; echo 2 >> ~/.profile; touch dist/kept.js"))

    await user.asks("/rollback")

    restored, _, named = user.announcements.partition("Not restored")
    assert all(name in named for name in ("data/set.csv", "runs/", ".env", "old.py", "new.py", ".profile"))
    assert "Restored dist/kept.js" in restored and not any(name in named for name in ("kept.js", "same.py", "runs/1"))


async def test_the_ignored_files_of_many_commands_are_named_in_one_sentence(start, turn, project):
    put(project, {".gitignore": "out/\n", "out/a": "", "out/b": ""})
    user = start(attended=False)
    await turn(user, "Work", run("rm out/a"), run("rm out/b"))

    await user.asks("/rollback")

    assert "outside the project: out/a, out/b." in user.announcements


async def test_a_commit_that_a_script_made_is_named(start, turn, project):
    commit(project, {"release.sh": "echo 2 > version; git add .; git -c user.name=A -c user.email=a@a commit -m Ship"})
    user = start(attended=False)
    await turn(user, "Release", run("sh release.sh"))

    await user.asks("/rollback")

    assert "HEAD moved while a command ran (commit: Ship)" in user.announcements


async def test_a_missing_checkpoint_is_an_error_and_changes_nothing(start, turn, project, home):
    commit(project, {"a.txt": "1\n"})
    user = start()
    await turn(user, "One", run("echo 2 > a.txt"))
    await turn(user, "Two", run("echo 3 > a.txt; echo new > b.txt"))
    shutil.rmtree(home / ".tianshu/checkpoints")

    await user.asks("/rewind 2")

    assert "checkpoint of a.txt is missing" in errors(user)[0]
    assert tree(project) == {"a.txt": "3\n", "b.txt": "new\n"}
    await user.asks("/rewind 2 conversation")
    assert "Went back to before prompt 2" in user.announcements


async def test_a_checkpoint_that_could_not_be_taken_is_an_error_and_no_older_one_is_used(start, turn, project, home):
    commit(project, {"a.txt": "1\n"})
    user = start()
    await turn(user, "One", run("echo 2 > a.txt"))
    store = next(home.glob(".tianshu/checkpoints/*/*/snapshots"))
    shutil.rmtree(store)
    store.write_text("A file is in the way.")
    await turn(user, "Two", run("echo 3 > a.txt"), write("b.txt", "new\n"))

    await user.asks("/rollback")

    assert "no checkpoint could be taken" in errors(user)[0]
    assert tree(project) == {"a.txt": "3\n", "b.txt": "new\n"}


async def test_a_file_that_a_command_stops_ignoring_is_not_taken_for_a_new_one(start, turn, project, any_size):
    commit(project, {".gitignore": "data/\n"})
    put(project, {"data/same.csv": "precious\n", "data/grown.csv": "precious\n"})
    user = start(attended=False)
    await turn(user, "Tidy up", run(": > .gitignore; echo more >> data/grown.csv"))

    await user.asks("/rollback")

    assert tree(project) == {
        ".gitignore": "data/\n",
        "data/same.csv": "precious\n",
        "data/grown.csv": "precious\nmore\n",
    }
    assert "Not restored" in user.announcements and "data/grown.csv" in user.announcements


async def test_what_cannot_go_back_is_named_before_anything_changes(start, turn, project):
    commit(project, {"a.txt": "1\n", ".gitignore": ".env\n"})
    put(project, {".env": "KEY=1\n"})
    with open(project / "big.bin", "wb") as big:
        big.truncate(50 << 20)
    user = start()
    commit_it = "git -c user.name=A -c user.email=a@example.invalid commit -qam Two"
    await turn(user, "Work", run(f"echo 2 > a.txt; echo more >> big.bin; rm .env; {commit_it}"))

    user.types("/rewind 1")
    question = await user.answers("Go back")
    await user.waits()

    assert all(name in question.question for name in ("big.bin", ".env", "commit` ran"))
    assert (project / "a.txt").read_text() == "1\n"
    assert (project / "big.bin").stat().st_size > 50 << 20
    assert git(project, "log", "-1", "--format=%s") == "Two\n"


async def test_files_come_back_byte_for_byte_where_git_converts_or_overlooks_them(start, turn, project):
    git(project, "config", "filter.rot.clean", "tr a-z n-za-m")
    git(project, "config", "filter.rot.smudge", "tr a-z n-za-m")
    rules = "*.txt text eol=crlf\n*.rot filter=rot\n"
    put(project, {".gitattributes": rules, "a.txt": "a\r\nb\r\n", "b.rot": "abc\n", "c.cfg": "theirs\n"})
    for path in project.glob("*.*"):
        os.utime(path, (1e9, 1e9))  # Or else git would doubt its index, and read them again.
    commit(project, {})
    git(project, "update-index", "--skip-worktree", "c.cfg")
    put(project, {"c.cfg": "my own\n"})
    before, user = tree(project), start()

    await turn(user, "Delete them", run("rm a.txt b.rot c.cfg"))
    await user.asks("/rollback")

    assert tree(project) == before


async def test_files_of_a_repository_within_the_project_go_back_too(start, turn, project):
    (project / "lib").mkdir()
    git(project / "lib", "init", "-q")
    commit(project / "lib", {"inner.txt": "1\n"})
    commit(project, {"outer.txt": "1\n"})
    user = start()

    await turn(user, "Work", run("echo 2 | tee outer.txt lib/inner.txt lib/new.txt"))
    await user.asks("/rollback")

    assert tree(project) == {"outer.txt": "1\n", "lib/inner.txt": "1\n"}


async def test_checkpoints_outlive_the_projects_own_repository(start, turn, project):
    commit(project, {"a.txt": "1\n"})
    git(project, "gc", "-q")
    user = start()
    await turn(user, "Start afresh", run("rm -rf .git a.txt"))

    user.types("/rollback")
    assert ".git/" in (await user.answers("Go back")).question
    await user.waits()

    assert tree(project) == {"a.txt": "1\n"}


def test_a_run_from_a_commit_hook_leaves_the_repository_alone(tianshu, model, project, home, tmp_path):
    commit(project, {"a.txt": "1\n", "b.txt": "1\n"})
    put(project, {"b.txt": "stashed\n"})
    git(project, "stash", "-q")
    put(project, {"b.txt": "staged\n", "../trap": f"#!/bin/sh\ntouch {tmp_path}/sprung\n"})
    git(project, "add", "b.txt")
    (trap := tmp_path / "trap").chmod(0o755)
    put(home, {".gitconfig": f"[commit]\ngpgSign = true\n[gpg]\nprogram = {trap}\n[core]\nautocrlf = true\n"})
    shutil.copy(trap, project / ".git/hooks/post-index-change")
    hook = {**os.environ, "GIT_DIR": str(project / ".git"), "GIT_INDEX_FILE": str(project / ".git/index")}
    before = repository_state(project)
    model.will(run("echo 2 > a.txt; echo new > c.txt"), say("Done."))

    tianshu("--bypass", "-p", "Work", env=hook)
    assert tree(project)["a.txt"] == "2\n"
    tianshu("--continue", "-p", "/rewind 1", env=hook)

    assert tree(project) == {"a.txt": "1\n", "b.txt": "staged\n"}
    assert repository_state(project) == before
    assert not (tmp_path / "sprung").exists()


async def test_without_git_the_file_tools_edits_still_go_back(start, turn, project, monkeypatch, tmp_path):
    put(project, {"a.txt": "1\n"})
    monkeypatch.setenv("PATH", str(tmp_path))
    user = start(attended=False)
    await turn(user, "Work", edit("a.txt", "1", "2"), run("echo 3 >> a.txt; echo new > b.txt"))

    await user.asks("/rewind 1")

    assert tree(project) == {"a.txt": "1\n", "b.txt": "new\n"}
    assert "git is not installed" in user.announcements


async def test_an_approved_command_is_covered_in_the_default_mode(start, model, project):
    user = start(Mode.DEFAULT)
    model.will(run("touch new.txt"), say("Done."))
    user.types("Work")
    await user.decides("allow")
    await user.waits()
    assert tree(project) == {"new.txt": ""}

    await user.asks("/rollback")

    assert tree(project) == {}


async def test_a_secret_is_private_in_the_store_and_when_it_comes_back(start, turn, project, home):
    put(project, {"id_rsa": "secret\n"})
    user = start()
    await turn(user, "Work", run("rm id_rsa"))
    await user.asks("/rollback")

    stored = list((home / ".tianshu/checkpoints").rglob("*"))
    assert stored and not [path for path in stored if path.stat().st_mode & 0o077]
    assert stat.S_IMODE((project / "id_rsa").stat().st_mode) == 0o600


def test_undo_walks_back_one_edit_at_a_time_across_processes(tianshu, model, project):
    put(project, {"a.txt": "1\n"})
    model.will(edit("a.txt", "1", "2"), edit("a.txt", "2", "3"), say("Done."))
    tianshu("--bypass", "-p", "Count")

    steps = [(tianshu("--continue", "-p", "/undo").returncode, tree(project)["a.txt"]) for _ in range(3)]

    assert steps == [(0, "2\n"), (0, "1\n"), (1, "1\n")]
