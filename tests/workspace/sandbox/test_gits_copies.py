"""A secret that is staged or stashed has a copy among git's objects."""

import pytest

from tests.support.files import commit, put
from tests.support.programs import git

MARKER = "marker-5f2a9c71e0"
GIT = "git -c user.name=T -c user.email=t@example.invalid"
PRINT_ALL = "git cat-file -p :.env; git cat-file -p :id_rsa; git show :id_rsa; git stash show -up"
SECRETS = {".env": f"SEED={MARKER}\n", "id_rsa": f"{MARKER}\n"}


@pytest.fixture(autouse=True)
def history(project):
    commit(project, {"a.txt": "text\n"})


@pytest.mark.parametrize("steps", [["add ."], ["add .", "stash"], ["stash -u"]], ids=" ".join)
async def test_a_secret_that_the_user_stages_or_stashes_during_a_session_cannot_be_read(work, project, steps):
    put(project, SECRETS)
    await work.runs("touch $TMPDIR/begun")
    for step in steps:
        git(project, *step.split())

    text = await work.hides(PRINT_ALL)

    assert MARKER not in text and "staged or stashed" in text


async def test_the_model_is_told_to_unstage_a_secret_and_that_uncovers_nothing(work, project):
    put(project, {**SECRETS, "b.txt": "more\n"})
    git(project, "add", ".")
    blob = git(project, "rev-parse", ":.env").strip()

    assert "A  b.txt" in await work.hides("git status --short")
    assert "git restore --staged" in await work.hides("git diff --cached --stat")
    await work.hides(f"git restore --staged .env id_rsa && {GIT} commit -qm Rest")

    assert git(project, "ls-tree", "--name-only", "HEAD").split() == ["a.txt", "b.txt"]
    assert MARKER not in await work.hides(f"git cat-file -p {blob}")


@pytest.mark.parametrize("template", ["staged", "committed"])
async def test_content_that_git_also_holds_under_a_plain_name_stays_readable(work, project, template):
    put(project, {".env.example": "PORT=80\n"})
    if template == "committed":
        commit(project, {})
        git(project, "rm", "-q", ".env.example")
    put(project, {".env": "PORT=80\n"})
    git(project, "add", ".")

    assert "PORT=80" in await work.hides("git cat-file -p :.env")


async def test_a_stash_with_a_public_certificate_or_an_allowed_dotenv_can_be_popped(work, project):
    put(project, {".env": "PORT=80\n", "ca.pem": "-----BEGIN CERTIFICATE-----\n"})
    git(project, "stash", "-u")
    await work.user.asks("/sandbox allow .env")

    await work.hides("git stash pop")

    assert (project / ".env").exists() and (project / "ca.pem").exists()


async def test_a_login_in_a_remotes_url_is_masked(open_work, project):
    git(project, "remote", "add", "origin", f"https://me:{MARKER}@example.test/a.git")
    git(project, "remote", "add", "other", f"https://{'t0ken' * 8}@example.test/a.git")

    text = await open_work().runs("git remote -v")

    assert text.count("[masked:git login]@example.test") == 4
