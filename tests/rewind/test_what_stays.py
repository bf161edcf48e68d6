"""Going back beside what the user does with git and files, and what it says of the things that stay."""

import pytest

from tests.rewind.disk import git_state, pause, paused, run, tree, write
from tests.support.files import commit, put
from tests.support.model import say
from tests.support.programs import git
from tianshu_tui.rewind.checkpoints import attribution


@pytest.fixture(autouse=True)
def repository(project, home):
    put(home, {".gitconfig": "[user]\nname = A\nemail = a@example.invalid\n"})
    commit(project, {"a.txt": "base\n", ".gitignore": "vendor\nnode_modules\n"})


async def acts_during(user, model, project, command, act):
    model.will(run(f"{command}; {pause(project)}"), say("Done."))
    user.types("Work")
    async with paused(project):
        act()
    await user.waits()


@pytest.mark.parametrize("command", ["git clean -fdxq", "sh clean.sh"])
async def test_a_left_out_folder_that_was_deleted_unnamed_is_named(start, turn, project, command):
    commit(project, {"clean.sh": "rm -rf vendor", "go.mod": ""})
    put(project, {"vendor/patched.js": "mine\n"})
    await turn(user := start(attended=False), "Clean", run(command))

    await user.asks("/rollback")

    assert "do not cover it: vendor/." in user.announcements


async def test_a_left_out_folder_that_was_moved_is_named_with_its_new_place(start, turn, project):
    commit(project, {"app/a.js": "1\n"})
    put(project, {"app/node_modules/x/index.js": "1\n"})
    await turn(user := start(attended=False), "Rename", run("mv app web"))

    await user.asks("/rollback")

    assert "app/a.js" in tree(project) and "app/node_modules/ (now web/node_modules/)" in user.announcements


async def test_the_users_commit_during_a_command_that_also_commits_stays(start, model, project):
    user = start(attended=False)
    await acts_during(
        user,
        model,
        project,
        "git commit --allow-empty -m Agent",
        lambda: git(project, "commit", "--allow-empty", "-mMine"),
    )

    await user.asks("/rollback")

    assert "Mine" in git(project, "log", "--format=%s"), user.announcements


async def test_the_users_branch_and_tag_during_a_command_that_stages_stay(start, model, project):
    user = start(attended=False)
    await acts_during(
        user, model, project, "echo 1 > b; git add b", lambda: [git(project, kind, kind) for kind in ("branch", "tag")]
    )

    await user.asks("/rollback")

    assert (git(project, "branch", "--list", "branch").strip(), git(project, "tag").strip()) == ("branch", "tag")


async def test_the_users_rename_during_a_long_test_run_stays(start, model, project, monkeypatch):
    monkeypatch.setattr(attribution, "LONG_COMMAND_SECONDS", 0)
    user = start(attended=False)
    await acts_during(user, model, project, "true", lambda: (project / "a.txt").rename(project / "b.txt"))
    before = tree(project)

    await user.asks("/rollback")

    assert tree(project) == before, user.announcements


async def test_another_branch_that_the_user_checked_out_is_left_alone(start, turn, project):
    git(project, "checkout", "-qb", "release")
    git(project, "rm", "-q", "a.txt")
    git(project, "commit", "-qm", "Mine")
    git(project, "checkout", "-q", "main")
    await turn(user := start(attended=False), "Work", run("git rm a.txt; git commit -m Agent"))
    git(project, "checkout", "-q", "release")

    await user.asks("/rollback")

    assert git(project, "status", "--short") == "", user.announcements


async def test_a_branch_that_the_user_merged_leaves_no_staged_reversal(start, turn, project):
    await turn(
        user := start(attended=False), "Work", run("git checkout -b feat; echo 1 > b; git add b; git commit -m B")
    )
    git(project, "checkout", "-q", "main")
    git(project, "merge", "-q", "feat")

    await user.asks("/rollback")

    assert git(project, "status", "--short") == "", user.announcements


async def test_a_clone_that_stays_keeps_its_files(start, turn, project):
    await turn(user := start(attended=False), "Clone", run("git clone . copy"))
    commit(project / "copy", {"mine.txt": "1\n"})
    before = git_state(project / "copy")

    await user.asks("/rollback")

    assert git_state(project / "copy") == before, user.announcements


async def test_a_file_that_the_user_renamed_is_not_called_edited(start, turn, project):
    await turn(user := start(attended=False), "Work", run("echo agent >> a.txt"))
    git(project, "mv", "a.txt", "b.txt")

    await user.asks("/rollback")

    assert "was moved or deleted after the agent's change: a.txt" in user.announcements


async def test_redo_does_not_claim_a_return_when_it_changes_nothing(start, turn, project):
    await turn(user := start(attended=False), "Work", write("b.txt", "1\n"), write("c.txt", "1\n"))
    for command in ("/undo", "/undo", "/redo b.txt", "/redo"):
        await user.asks(command)

    assert "has been returned already" in user.announcements and "Returned to where" not in user.announcements


async def test_commits_from_a_loop_and_a_branch_with_a_computed_name_go_back(start, turn, project):
    before = git_state(project)
    command = "git branch b$((1 + 1)); for n in 1 2; do git commit --allow-empty -m Step; done"
    await turn(user := start(attended=False), "Work", run(command))

    await user.asks("/rollback")

    assert git_state(project) == before
