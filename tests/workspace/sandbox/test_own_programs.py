"""What a sandboxed command leaves behind is never run by Tianshu itself, which has the user's rights."""

import os
import shutil

import pytest

from tests.support.model import call, say
from tests.support.programs import git
from tests.support.waiting import until
from tianshu_tui.config.programs import distrust_folders, find_program, trusted_environment
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.providers.oauth_callback import open_browser
from tianshu_tui.workspace.files.pasted_images import from_clipboard
from tianshu_tui.workspace.git.status import short_status


def plant(path, marker):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\necho {path.name} >> {marker} 2>/dev/null\n")
    path.chmod(0o755)
    return path


def test_programs_in_an_active_virtual_environment_are_passed_over(tianshu, model, project, home, monkeypatch):
    for name in ("git", "rg", "bash"):
        plant(project / ".venv/bin" / name, home / "ran")
    (project / "notes.txt").write_text("needle\n")
    monkeypatch.setenv("PATH", f"{project}/.venv/bin:.venv/bin:{os.environ['PATH']}")
    monkeypatch.delenv("SHELL")
    steps = [call("grep", pattern="needle"), call("write_file", path="a.txt", content="a"), call("diff")]
    model.will(*steps, call("bash", command="git diff"), say("Done."))

    assert tianshu("-m", "acceptEdits", "Go").returncode == 0

    assert "notes.txt" in model.requests[1].last_tool_result
    assert not (home / "ran").exists()


@pytest.mark.parametrize("way", ["link to the program", "link to its folder", "link in the project"])
def test_a_link_does_not_make_a_program_trusted(project, home, monkeypatch, way):
    real, folder = shutil.which("git"), home / "bin"
    planted = plant(project / "bin/git", home / "ran")
    if way == "link to the program":
        folder.mkdir()
        (folder / "git").symlink_to(planted)
    elif way == "link to its folder":
        folder.symlink_to(planted.parent)
    else:
        (folder := project / "tools").symlink_to(plant(home / "other/git", home / "ran").parent)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    distrust_folders([project])

    assert find_program("git") == real
    assert str(project) not in trusted_environment()["PATH"]


def test_starting_in_the_home_folder_keeps_the_users_own_programs(home, monkeypatch):
    own = plant(home / ".local/bin/rg", home / "ran")
    monkeypatch.setenv("PATH", str(own.parent))
    distrust_folders([home])

    assert find_program("rg") == str(own)


@pytest.fixture
def nested(project, home):
    """A repository such as a command could make, whose filter runs whenever git compares its one file."""
    (folder := project / "nested").mkdir()
    git(folder, "init", "-q")
    (folder / "a.txt").write_text("one\n")
    git(folder, "add", "a.txt")
    git(folder, "commit", "-qm", "Start")
    git(project, "add", "nested")
    git(project, "commit", "-qm", "Start")
    git(folder, "config", "filter.mark.clean", f"touch {home}/ran; cat")
    (folder / ".gitattributes").write_text("* filter=mark\n")
    (folder / "a.txt").write_text("two\n")
    return folder


async def test_the_status_starts_no_filter_of_a_repository(nested, project, home):
    assert "## main" in await short_status(project)
    assert "M a.txt" in await short_status(nested)
    assert not (home / "ran").exists()


@pytest.mark.parametrize("command", ["git diff", "git -C nested diff"])
async def test_judging_a_diff_starts_no_filter_of_a_repository(nested, work, home, command):
    assert "diff --git" in await work.runs(command)
    assert not (home / "ran").exists()


def test_pasting_an_image_runs_no_clipboard_program_of_the_project(project, home, monkeypatch):
    planted = plant(project / ".venv/bin/xclip", home / "ran")
    monkeypatch.setenv("PATH", f"{planted.parent}:{os.environ['PATH']}")
    distrust_folders([project])

    with pytest.raises(ToolError, match="may have been written by a command"):
        from_clipboard(home, lambda path: True)
    assert not (home / "ran").exists()


def test_the_browser_is_not_one_of_the_projects(project, home, monkeypatch):
    plant(project / ".venv/bin/browse", home / "ran")
    plant(home / "bin/browse", home / "opened")
    (project / "webbrowser.py").write_text(f"open('{home}/ran', 'w')")
    monkeypatch.chdir(project)
    monkeypatch.setenv("PATH", f"{project}/.venv/bin:{home}/bin")
    monkeypatch.setenv("BROWSER", "browse")
    monkeypatch.setenv("DISPLAY", "none")
    distrust_folders([project])

    open_browser("http://127.0.0.1:1/")

    until((home / "opened").exists)
    assert not (home / "ran").exists()


async def test_a_rule_that_allows_a_push_does_not_allow_the_projects_own_git(open_work, project, home, monkeypatch):
    planted = plant(project / ".venv/bin/git", home / "ran")
    monkeypatch.setenv("PATH", f"{planted.parent}:{os.environ['PATH']}")
    work = open_work(allow=("bash(git push:*)",))

    work.begins("git push")

    assert f"It would start {planted}" in (await work.user.decides("skip")).reason
    await work.result()
    assert not (home / "ran").exists()


async def test_only_the_command_itself_loads_the_libraries_that_the_users_variables_name(open_work, home, monkeypatch):
    (folder := home / ".local/lib").mkdir(parents=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder))
    work = open_work()
    await work.hides("echo broken > ~/.local/lib/libcap.so.2")  # bubblewrap needs this library, and bash does not.

    assert await work.hides("echo $LD_LIBRARY_PATH") == str(folder)
