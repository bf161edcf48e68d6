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


async def test_ignored_and_added_folders_go_back_and_what_lies_outside_is_named(start, turn, project, home, any_size):
    clean = "echo 2 | tee dist/kept.js ../library/old.py ../library/new.py; rm -r runs\n"
    commit(project, {"dist/kept.js": "1\n", "clean.sh": clean})
    put(project, {".gitignore": "data/\nruns/\n.env\n", "data/set.csv": "1\n", "runs/1/log": "1\n", ".env": "1\n"})
    put(project.parent, {"library/old.py": "1\n", "home/.profile": "1\n"})
    before, user = tree(project), start(attended=False, add_dirs=(project.parent / "library",))
    await turn(user, "Work", run("sh clean.sh; echo 2 | tee data/set.csv .env ~/.profile"))

    await user.asks("/rollback")

    assert tree(project) == before and tree(project.parent / "library") == {"old.py": "1\n"}
    assert f"Not restored, as checkpoints do not cover it: {home}/.profile." in user.announcements
    assert errors(user) == ["Not everything could go back."]


@pytest.mark.parametrize("command", ["rm api/dev.db", "sh clean.sh", "mv api/dev.db ../elsewhere", "git clean -fdX"])
async def test_an_ignored_database_that_was_deleted_comes_back(start, turn, project, command, any_size):
    commit(project, {".gitignore": "*.db\n", "api/main.py": "", "clean.sh": "find . -name '*.db' -delete"})
    put(project, {"api/dev.db": "rows\n"})
    before, user = tree(project), start(attended=False)
    await turn(user, "Clean up", run(command))
    assert "api/dev.db" not in tree(project)

    await user.asks("/rollback")

    assert tree(project) == before and not errors(user)


async def test_a_folder_is_left_out_only_if_a_tool_makes_it_and_git_tracks_nothing_in_it(
    start, turn, project, any_size
):
    commit(project, {".gitignore": "/build/\nsrc/target/\nnode_modules/\nenv/\n", "Makefile": ""})
    made = {"build/a.o": "1\n", "node_modules/x/i.js": "1\n", "env/pyvenv.cfg": "1\n"}
    put(project, made | {"src/target/mod.py": "1\n", "src/dist/new.py": "1\n"})
    user = start(attended=False)
    await turn(user, "Look", run("true"))
    git(project, "add", "-f", "src/target")
    put(project, {"damage.sh": f"echo 2 | tee src/*/*.py {' '.join(made)}"})
    before = tree(project)
    await turn(user, "Work", run("sh damage.sh"))

    await user.asks("/rollback")

    assert tree(project) == before | dict.fromkeys(made, "2\n")


@pytest.mark.parametrize("command", ["rm -r runs scans", "rm -r runs/target scans/obj"])
async def test_ignored_data_with_the_name_of_a_build_folder_comes_back(start, turn, project, command):
    commit(project, {".gitignore": "runs/\nobj/\n", "Makefile": "", "scans/notes.md": "1\n"})
    put(project, {"runs/target/labels.csv": "1\n", "scans/obj/vase.obj": "2\n"})
    before, user = tree(project), start(attended=False)
    await turn(user, "Clean up", run(command))

    await user.asks("/rollback")

    assert tree(project) == before and not errors(user)


async def test_permissions_go_back(start, turn, project, any_size):
    commit(project, {"key": "1\n", "shared": "2\n", "open": "3\n"})
    modes = {"key": 0o600, "shared": 0o664, "open": 0o640}
    for name, mode in modes.items():
        (project / name).chmod(mode)
    await turn(user := start(), "Work", run("rm key shared; chmod 777 open"))

    await user.asks("/rollback")

    assert {name: stat.S_IMODE((project / name).stat().st_mode) for name in modes} == modes


def folder_modes(project):
    folders = (path for path in project.rglob("*") if path.is_dir() and not {".git", ".tianshu"} & {*path.parts})
    return {path.relative_to(project).as_posix(): stat.S_IMODE(path.stat().st_mode) for path in folders}


async def test_empty_folders_and_the_permissions_of_folders_go_back_and_forth(start, turn, project, any_size):
    commit(project, {"keys/a": "1\n", "docs/b": "2\n", "last/c": "3\n"})
    for name in ("keys/none", "uploads", "inbox", "outbox"):
        (project / name).mkdir(0o750)
    (project / "keys").chmod(0o700)
    before, user = (tree(project), folder_modes(project)), start()
    mess = "rm -r keys uploads last/c; mkdir -p new/deep; echo 3 > docs/b; chmod 555 docs; echo 1 > inbox/d"
    await turn(user, "Work", run(mess), write("outbox/e", "1\n"), write("made/f", "1\n"))
    after = tree(project), folder_modes(project)

    await user.asks("/rollback")
    assert (tree(project), folder_modes(project)) == before

    await user.asks("/redo")
    assert (tree(project), folder_modes(project)) == after


async def test_what_the_user_does_to_folders_stays(start, turn, project):
    put(project, {"docs/a": "1\n"})
    await turn(user := start(), "Work", run("mkdir used unused; chmod 777 docs"))
    put(project, {"used/mine": "1\n"})
    (project / "docs").chmod(0o700)
    (project / "mine").mkdir()
    modes = folder_modes(project)

    await user.asks("/rollback")

    assert folder_modes(project) == {name: modes[name] for name in ("docs", "used", "mine")}
    assert "Took back the changes to unused/." in user.announcements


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

    assert tree(project) == {".gitignore": "data/\n", "data/same.csv": "precious\n", "data/grown.csv": "precious\n"}


async def test_what_cannot_go_back_is_named_before_anything_changes(start, turn, project, configure):
    configure(checkpoints={"maxMegabytes": 16})
    commit(project, {"a.txt": "1\n"})
    with open(project / "big.bin", "wb") as big:
        big.truncate(50 << 20)
    user = start()
    await turn(user, "Work", run("echo 2 > a.txt; echo more >> big.bin; git push"))

    user.types("/rewind 1")
    question = await user.answers("Go back")
    await user.waits()

    assert "no room for a copy: big.bin" in question.question and "`git push` ran" in question.question
    assert (project / "a.txt").read_text() == "1\n"
    assert (project / "big.bin").stat().st_size > 50 << 20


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


async def test_without_git_everything_still_goes_back(start, turn, project, monkeypatch, tmp_path):
    put(project, {"a.txt": "1\n"})
    monkeypatch.setenv("PATH", str(tmp_path))
    user = start(attended=False)
    await turn(user, "Work", edit("a.txt", "1", "2"), run("echo 3 >> a.txt; echo new > b.txt"))

    await user.asks("/rewind 1")

    assert tree(project) == {"a.txt": "1\n"}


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
    (project / "id_rsa").chmod(0o600)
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


async def test_a_left_out_folder_that_was_deleted_with_its_parent_is_named(start, turn, project):
    commit(project, before := {".gitignore": "build/\n__pycache__/\n", "c/Makefile": "1\n"})
    put(project, {"c/build/a.o": "1\n", "c/__pycache__/a.pyc": "1\n"})
    await turn(user := start(attended=False), "Work", run("rm -r c"))

    await user.asks("/rollback")

    assert tree(project) == before
    assert "Not restored, as checkpoints do not cover it: c/build/." in user.announcements
