"""Hooks that a project commits are read-only in the sandbox, so a command that would change them asks first."""

import pytest

from tests.support.files import commit, put
from tests.support.model import call, say
from tests.support.programs import git

HOOK = ".husky/pre-commit"


@pytest.fixture(autouse=True)
def branches(project, home):
    """`hooks` has another hook than `main`, and `plain` has the same."""
    put(home, {".gitconfig": "[user]\nname = T\nemail = t@example.invalid\n"})
    commit(project, {HOOK: "old", "a.txt": "a"})
    for name, files in (("hooks", {HOOK: "new"}), ("plain", {"a.txt": "b"})):
        git(project, "switch", "-qc", name)
        commit(project, files)
        git(project, "switch", "-q", "main")


async def approved(work, command):
    work.begins(command)
    reason = (await work.user.decides("allow")).reason
    assert "changes the git hook" in reason and "outside the sandbox" in reason
    assert "[exit" not in (text := await work.result()), text


@pytest.mark.parametrize(
    "command",
    ["git switch hooks", "git merge hooks", "git rebase hooks", "git cherry-pick hooks", f"printf new > {HOOK}"],
)
async def test_a_change_to_a_hook_asks_whatever_the_rules_allow_and_then_works(open_work, project, command):
    await approved(open_work(allow=("bash", f"bash({command})")), command)

    assert (project / HOOK).read_text() == "new"


async def test_a_branch_that_only_the_remote_has_is_compared_too(work, project):
    git(project, "remote", "add", "origin", str(project))
    git(project, "update-ref", "refs/remotes/origin/theirs", "hooks")

    await approved(work, "git checkout theirs")
    await approved(work, "git checkout -")

    assert git(project, "status", "--short") == ""


@pytest.mark.parametrize(("name", "command"), [(HOOK, "git stash"), (".husky/pre-push", "git stash -u")])
async def test_a_hook_can_be_stashed_and_brought_back(work, project, name, command):
    put(project, {name: "draft"})

    await approved(work, command)
    assert git(project, "status", "--short") == ""
    await approved(work, "git stash pop")

    assert (project / name).read_text() == "draft"


async def test_git_asks_nothing_while_the_hooks_stay_as_they_are(work, project):
    await work.runs("git switch -c topic && git merge plain && echo c > a.txt && git stash -u")
    await work.runs(f"git stash pop && git diff hooks && git checkout -b other && cat {HOOK}")

    assert (project / "a.txt").read_text() == "c\n"


async def test_a_change_that_was_not_foreseen_is_kept_out_and_named(work, project):
    text = await work.hides("git switch hooks")

    assert f"Git could not update {HOOK}" in text
    assert (project / HOOK).read_text() == "old"


async def test_a_file_tool_asks_too_before_any_command_has_run(work, model, project):
    model.will(call("write_file", path=".husky/pre-push", content="new"), say("Done."))
    work.user.types("Add a hook")

    assert "changes the git hook .husky/pre-push" in (await work.user.decides("skip")).reason
    await work.user.waits()
    assert not (project / ".husky/pre-push").exists()
