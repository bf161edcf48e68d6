"""Git's own state goes back where the agent changed it, and stays where the user did or where it was pushed."""

import pytest

from tests.rewind.disk import git_state, pause, paused, run, tree
from tests.support.files import commit, put
from tests.support.model import say
from tests.support.programs import git
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.rewind.checkpoints import attribution


@pytest.fixture(autouse=True)
def repository(project, home):
    """It has a branch that conflicts with main, one that does not, a tag, a stash and a staged file."""
    put(home, {".gitconfig": "[user]\nname = A\nemail = a@example.invalid\n"})
    commit(project, {"a.txt": "base\n", "wipe.sh": 'rm -rf "./$OUT"/* "./$OUT"/.[a-z]*'})
    for branch, files in {"feat": {"a.txt": "feat\n", "feat.txt": "1\n"}, "side": {"side.txt": "1\n"}}.items():
        git(project, "checkout", "-qb", branch, "main")
        commit(project, files)
    git(project, "checkout", "-q", "main")
    git(project, "tag", "v1")
    git(project, "gc", "-q")
    commit(project, {"a.txt": "main\n"})
    put(project, {"a.txt": "stashed\n"})
    git(project, "stash", "-q")


@pytest.mark.parametrize(
    "command",
    [
        "sh wipe.sh",
        "git stash pop",
        "git stash clear; git branch -D feat; git tag -d v1; git reflog expire --expire=now --all; git gc --prune=now",
        "git checkout feat",
        "git rebase feat",
        "git merge feat",
        "git reset --hard v1",
        "echo 2 > b.txt; git add b.txt",
        "git checkout -b new; echo 2 > a.txt; git commit -am Two; git pack-refs --all",
        "git clone . copy",
    ],
)
async def test_git_goes_back_and_forth(start, turn, project, command, any_size):
    before, user = (tree(project), git_state(project)), start(attended=False)
    await turn(user, "Work", run(command))
    after = tree(project), (project / ".git").exists() and git_state(project)  # This also refreshes the index.
    assert after != before

    await user.asks("/rewind 1")
    assert (tree(project), git_state(project)) == before, user.announcements
    assert "Not " not in user.announcements and not (project / "copy").exists()
    git(project, "fsck", "--connectivity-only")

    await user.asks("/redo")
    assert (tree(project), (project / ".git").exists() and git_state(project)) == after, user.announcements


@pytest.mark.parametrize("command", ["git stash", "git reset --hard", "git checkout ."])
async def test_edits_that_git_took_away_during_a_long_command_come_back(
    start, turn, project, monkeypatch, command, any_size
):
    monkeypatch.setattr(attribution, "LONG_COMMAND_SECONDS", 0)
    put(project, {"a.txt": "mine\n"})
    before, user = (tree(project), git_state(project)), start(attended=False)
    await turn(user, "Test", run(f"{command} && sh -c ./tests"))

    await user.asks("/rollback")

    assert (tree(project), git_state(project)) == before, user.announcements


async def test_a_script_that_wipes_the_project_in_the_sandbox_goes_back(start, turn, project):
    put(project, {"staged.txt": "1\n"})
    git(project, "add", "staged.txt")
    before, user = (tree(project), git_state(project)), start(Mode.ACCEPT_EDITS)
    await turn(user, "Clean", run("sh wipe.sh"))
    assert not (project / ".git/HEAD").exists()

    await user.asks("/rollback")

    assert (tree(project), git_state(project)) == before


async def test_a_commit_that_was_taken_back_is_in_the_reflog(start, turn, project):
    await turn(user := start(), "Work", run("git commit --allow-empty -m Agent"))

    await user.asks("/rollback")

    assert git(project, "log", "-1", "--format=%s", "main@{1}") == "Agent\n"
    assert git(project, "rev-parse", "main@{0}") == git(project, "rev-parse", "main@{2}")


async def test_in_a_linked_worktree_git_goes_back_too(start, turn, project):
    git(project, "worktree", "add", "-q", str(linked := project.parent / "linked"), "feat")
    before, user = (tree(linked), git_state(linked)), start(folder=linked)
    await turn(user, "Work", run("echo 2 > a.txt; git commit -am Two; git checkout side"))

    await user.asks("/rollback")

    assert (tree(linked), git_state(linked)) == before


async def test_what_was_pushed_stays_and_is_named(start, turn, project):
    git(project, "init", "-q", "--bare", "../remote")
    git(project, "remote", "add", "origin", "../remote")
    user = start(attended=False)
    await turn(user, "Ship", run("echo 2 > a.txt; git commit -am Shipped; git push origin main; git branch -D side"))

    await user.asks("/rollback")

    assert git(project, "log", "-1", "--format=%s") == "Shipped\n" and "side" in git(project, "branch")
    assert git(project, "rev-parse", "origin/main") == git(project, "rev-parse", "main")
    assert "its commits were pushed" in user.announcements


async def test_a_commit_of_the_users_on_top_of_the_agents_keeps_both(start, turn, project):
    user = start(attended=False)
    await turn(user, "Work", run("git commit --allow-empty -m Agent; git branch -D side"))
    commit(project, {"mine.txt": "1\n"})
    mine = git(project, "rev-parse", "HEAD")

    await user.asks("/rollback")

    assert git(project, "rev-parse", "HEAD") == mine and "side" in git(project, "branch")
    assert git(project, "status", "--short") == "" and "has changed again since" in user.announcements


@pytest.mark.parametrize("also", ["true", "git status", "git tag v2"])
async def test_a_merge_by_the_user_during_a_command_stays(start, model, project, also, any_size):
    user = start(attended=False)
    model.will(run(f"{also}; echo 1 > new.txt; {pause(project)}"), say("Done."))
    user.types("Format")
    async with paused(project):
        git(project, "merge", "-q", "--no-edit", "side")
    await user.waits()
    merged = git(project, "rev-parse", "HEAD")

    await user.asks("/rollback")

    assert git(project, "rev-parse", "HEAD") == merged and git(project, "status", "--short") == ""
