import shutil

import pytest

from tests.support.programs import git


@pytest.fixture
def remote(commit, project, tmp_path):
    """Its default branch is trunk, and the project is on a branch that tracks it."""
    folder = tmp_path / "remote.git"
    git(tmp_path, "init", "-q", "--bare", "-b", "trunk", str(folder))
    commit({"a.py": "1\n"})
    git(project, "branch", "-m", "trunk")
    git(project, "remote", "add", "origin", str(folder))
    git(project, "push", "-qu", "origin", "trunk")
    git(project, "switch", "-qc", "fix/cart", "--track", "origin/trunk")
    commit({"a.py": "2\n"})
    return folder


@pytest.fixture
def ask(model, start):
    async def command(text):
        user = start()
        await user.asks(text)
        return user.announcements

    return command


async def test_only_pr_push_writes_to_the_remote_and_only_its_own_branch(remote, gh, ask, commit, project):
    git(project, "config", "push.default", "upstream")
    before = git(remote, "show-ref")
    assert "no upstream" in await ask("/pr")
    assert git(remote, "show-ref") == before and "pr create" not in (gh / "calls").read_text()

    assert "Opened https://github.invalid/shop/pull/7" in await ask("/pr push")
    pushed = f"{git(project, 'rev-parse', 'HEAD').strip()} refs/heads/fix/cart\n{before}"
    assert git(remote, "show-ref") == pushed

    (project / "b.py").touch()
    said = await ask("/pr")
    assert "open already: https://github.invalid/shop/pull/7" in said and "uncommitted changes" in said
    commit({})
    assert "1 unpushed commit" in await ask("/pr")
    assert git(remote, "show-ref") == pushed


async def test_nothing_is_pushed_from_the_default_branch_or_without_gh(remote, gh, ask, project, monkeypatch):
    before = git(remote, "show-ref")
    (gh / "signed-out").touch()
    assert "gh auth login" in await ask("/pr push")

    (gh / "gh").unlink()
    (gh / "git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(gh))
    assert "gh is not installed" in await ask("/pr push")

    git(project, "switch", "-q", "trunk")
    git(project, "merge", "-q", "fix/cart")
    assert "trunk is the default branch" in await ask("/pr push")
    git(project, "switch", "-q", "--detach")
    assert "on no branch" in await ask("/pr push")
    assert git(remote, "show-ref") == before


async def test_a_rejected_push_is_reported_and_never_forced(remote, gh, ask, project):
    git(project, "push", "-q", "origin", "HEAD")
    git(project, "commit", "-q", "--amend", "-m", "Reworded")
    before = git(remote, "show-ref")

    assert "rejected" in await ask("/pr push")
    assert git(remote, "show-ref") == before and "pr create" not in (gh / "calls").read_text()
