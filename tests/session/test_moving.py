"""Sessions, checkpoints and memory follow a folder that is moved."""

import json
import shutil

import pytest

from tests.support.model import call, say
from tests.support.programs import git

WORK = (
    call("read_file", path="a.txt"),
    call("write_file", path="a.txt", content="new\n"),
    call("bash", command="rm b.txt"),
    call("remember", fact="The zebra parser is in a.txt.", files=["a.txt"]),
    say("Done."),
)


def works(run, model, folder):
    model.will(*WORK)
    done = run("--bypass", "--output-format", "json", "-p", "Work", cwd=folder)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["session_id"]


@pytest.mark.parametrize("version", ["today's", "released"])
def test_a_moved_project_resumes_remembers_and_goes_back(version, request, tianshu, model, project, lay_out, tmp_path):
    lay_out({"a.txt": "old\n", "b.txt": "kept\n"})
    works(request.getfixturevalue("released").tianshu if version == "released" else tianshu, model, project)
    moved = project.rename(tmp_path / "100% 天枢")

    model.will(say("Yes."))
    resumed = tianshu("--continue", "-p", "Still there?", cwd=moved)
    assert f"This folder was {project}" in resumed.stderr
    assert "rm b.txt" in model.requests[-1].prompt and "has moved. Paths are now" in model.requests[-1].prompt
    assert model.prefix_breaks == 0
    facts = tianshu("-p", "/memory", cwd=moved).stdout
    assert "zebra parser" in facts and "changed" not in facts
    assert tianshu("--continue", "--bypass", "-p", "/rewind 1", cwd=moved).returncode == 0
    assert [(moved / name).read_text() for name in ("a.txt", "b.txt")] == ["old\n", "kept\n"]
    assert not project.exists()


async def test_subfolders_and_rules_follow_but_not_to_a_copy_or_an_unrelated_folder(
    start, turn, tianshu, project, lay_out, tmp_path
):
    lay_out({"api/a.txt": "old\n"})
    for folder in (project, project / "api"):
        await turn(user := start(folder=folder), f"Chat in {folder.name}")
        await user.asks("/permission deny bash(make:*)")
        await user.quits()
    session_id = user.events[-1].session_id
    assert "no sessions" in tianshu("sessions", cwd=shutil.copytree(project, tmp_path / "copy")).stdout
    shutil.rmtree(tmp_path / "copy")
    moved = project.rename(tmp_path / "moved")

    project.with_name("other").mkdir()
    git(other := project.with_name("other"), "init", "-q")
    assert "go to where it is now" in tianshu("--resume", session_id, "-p", "/status", cwd=other).stderr
    assert "Chat in api" in tianshu("sessions", cwd=moved / "api").stdout
    assert f"Chat in {project.name}" in tianshu("sessions", cwd=moved).stdout
    assert "bash(make:*)" in tianshu("-p", "/permission", cwd=moved).stdout


def test_a_fresh_clone_takes_released_sessions_only_when_asked_and_never_the_rules(
    released, tianshu, model, project, lay_out, tmp_path
):
    lay_out({"a.txt": "old\n", "b.txt": "kept\n"})
    session_id = works(released.tianshu, model, project)
    released.tianshu("-p", "/permission allow bash(make:*)", cwd=project)
    clone = shutil.copytree(project, tmp_path / "clone", copy_function=shutil.copy)
    shutil.rmtree(project)

    assert "no sessions" in tianshu("sessions", cwd=clone).stdout
    resumed = tianshu("--resume", session_id, "-p", "/permission", cwd=clone)
    assert "permissions and trust did not" in resumed.stderr and "no rules" in resumed.stdout


async def test_nothing_moves_while_a_session_is_still_open(start, turn, tianshu, project, tmp_path):
    await turn(start(), "Chat")
    moved = project.rename(tmp_path / "moved")
    assert "Close that one first" in tianshu("sessions", cwd=moved).stderr
    moved.rename(project)
