import pytest

from tests.support.model import call, say
from tests.support.programs import git
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.workspace.git.comparing import DiffRange, compare
from tianshu_tui.workspace.git.exclude_secrets import exclude_secrets

MARKER = "marker-4f1e"


@pytest.fixture
def use(model, start):
    """One turn in which the model makes these calls, one a step. Returns their results."""

    async def turn(*calls, **options):
        model.will(*calls, say("Done."))
        user = start(attended=False, **options)
        await user.asks("Go")
        return user.results

    return turn


def committed(project):
    return git(project, "show", "--name-only", "--format=", "HEAD").split()


async def test_the_diff_shows_changed_new_deleted_and_renamed_files_even_in_plan_mode(use, commit, project):
    commit(
        {"a.py": "one\ntwo\n", "gone.py": "bye\n", "old.py": "same\n" * 9, "logo.png": b"\0a", ".gitignore": "*.log"}
    )
    git(project, "mv", "old.py", "moved.py")
    (project / "a.py").write_text("one\n2\n")
    (project / "gone.py").unlink()
    (project / "café [1].txt").write_text("new\n")
    (project / "logo.png").write_bytes(b"\0b")
    (project / "run.log").write_text("ignored")

    [result] = await use(call("diff"), mode=Mode.PLAN)

    assert result.output == (
        "--- a/a.py\n+++ b/a.py\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n"
        "--- /dev/null\n+++ b/café [1].txt\n@@ -0,0 +1,1 @@\n+new\n"
        "--- a/gone.py\n+++ /dev/null\n@@ -1,1 +0,0 @@\n-bye\n"
        "logo.png: binary\nmoved.py: renamed from old.py\n"
    )


async def test_the_diff_can_be_of_a_path_the_index_or_two_commits(use, commit, project):
    commit({"a": "1\n", "[a]": "1\n"})
    commit({"a": "2\n"})
    (project / "a").write_text("3\n")
    git(project, "add", "a")
    (project / "a").write_text("4\n")
    (project / "[a]").write_text("5\n")

    results = await use(
        call("diff", path="[a]"),
        call("diff", staged=True),
        call("diff", base="HEAD~1...main"),
        call("diff", base="--output=x"),
        call("diff", base="nope"),
    )

    assert [result.output.split()[-2:] for result in results[:3]] == [["-1", "+5"], ["-2", "+3"], ["-1", "+2"]]
    assert "b/a\n" not in results[0].output
    assert "must name a commit" in results[3].output
    assert "nope" in results[4].output and results[4].status == "failed"


async def test_the_diff_works_before_the_first_commit_and_names_what_is_too_large(use, project):
    (project / "a.py").write_text("new\n")
    (project / "lock.json").write_text("generated\n" * 5000)
    (project / "data.csv").write_bytes(b"1," * 2**21)

    [result] = await use(call("diff"))

    assert "+new" in result.output and "data.csv: too large" in result.output
    assert result.output.endswith("ask for them by path: lock.json]\n")


@pytest.mark.parametrize("mode", [Mode.DEFAULT, Mode.BYPASS])
async def test_a_diff_never_shows_a_secret_or_denied_file(use, commit, project, model, mode):
    commit({".env": f"A={MARKER}\n", "plans.txt": MARKER, "a.py": "1\n", "id_rsa": f"{MARKER}\n" * 9})
    git(project, "mv", "id_rsa", "notes")
    for name in (".env", "plans.txt", "new.pem", "notes"):
        with (project / name).open("a") as file:
            file.write(f"B={MARKER}\n")
    (project / "a.py").write_text("2\n")
    (project / "link").symlink_to(".env")

    [result] = await use(call("diff"), mode=mode, deny=("read_file(plans.txt)",))

    assert "+2" in result.output and ".env: secret or denied" in result.output
    assert MARKER not in model.requests[-1].prompt


@pytest.mark.parametrize(
    "args", ["diff", "diff HEAD -- .", "show", "show --stat -p HEAD", "log -p --oneline -3", "log -p --graph --all"]
)
async def test_the_git_tools_patches_pass_secrets_by_in_bypass(use, commit, project, model, args):
    commit({".env": f"A={MARKER}\n", "a.py": "visible\n"})
    (project / ".env").write_text("B\n")
    (project / "a.py").write_text("2\n")

    [result] = await use(call("git", args=args))

    assert "visible" in result.output and "Left out as secret or denied: .env" in result.output
    assert MARKER not in model.requests[-1].prompt


async def test_the_tools_are_judged_by_what_they_run(use, commit, project):
    commit({"a.py": "1\n"})
    (project / "a.py").write_text("2\n")
    calls = [
        call("git", args="status"),
        call("git", args="commit -am x"),
        call("git", args="reset --hard"),
        call("diff"),
    ]

    planned = await use(*calls, mode=Mode.PLAN)
    ruled = await use(*calls, mode=Mode.DEFAULT, allow=("bash(git commit:*)",), deny=("bash(git diff:*)",))

    assert [result.status for result in planned] == ["ok", "refused", "refused", "ok"]
    assert [result.status for result in ruled] == ["ok", "ok", "refused", "refused"]
    assert "hard to undo" in ruled[2].output


@pytest.mark.parametrize("steps", [["add -A", "commit -m Fix"], ["commit -am Fix"], ["commit -m Fix -- ."]])
async def test_a_commit_leaves_secret_files_out(use, commit, project, steps):
    commit({"a.py": "1\n", "config/.env": "A=1\n", "old.pem": "key"})
    for name in ("a.py", "config/.env", "new [1].pem"):
        (project / name).write_text(MARKER)
    (project / "old.pem").unlink()

    results = await use(*(call("git", args=args) for args in steps))

    assert committed(project) == ["a.py", "old.pem"]
    assert "Left out as secret or denied: config/.env" in results[-1].output
    assert git(project, "status", "--short") == ' M config/.env\n?? "new [1].pem"\n'


async def test_the_first_commit_leaves_them_out_too_and_unknown_options_are_refused(use, commit, project):
    (project / "a.py").write_text("1\n")
    (project / ".env").write_text(MARKER)

    results = await use(
        *(call("git", args=args) for args in ("add .", "commit --mess x", "git commit -m '$HOME; `x`'"))
    )

    assert ".env" in results[1].output and results[1].status == "failed"
    assert committed(project) == ["a.py"]
    assert git(project, "log", "--format=%s") == "$HOME; `x`\n"


async def test_a_merge_keeps_the_secret_files_that_the_other_side_committed(use, commit, project):
    commit({"a.py": "1\n"})
    git(project, "switch", "-qc", "other")
    commit({"test.pem": "fixture"})
    git(project, "switch", "-q", "main")

    await use(call("git", args="merge --no-ff --no-commit other"), call("git", args="commit -m Merge"))

    assert git(project, "show", "HEAD:test.pem") == "fixture"


async def test_working_out_a_diff_starts_no_program_that_the_repository_names(commit, project):
    commit({"a.py": "1\n", "b.py": "1\n", ".gitattributes": "a.py filter=mine"})
    git(project, "config", "filter.mine.clean", "touch ran; cat")
    git(project, "config", "filter.mine.required", "true")
    (project / "a.py").write_text("2\n")
    found = await compare(project, DiffRange(), lambda path: True)
    await exclude_secrets(["diff"], project, lambda path: True)

    assert [file.label for file in found] == ["a.py"] and not (project / "ran").exists()


async def test_what_is_not_one_git_command_is_explained(use):
    results = await use(*(call("git", args=args) for args in ("add . && git commit", "-C .. status", "commit -m 'x")))

    assert [result.status for result in results] == ["failed"] * 3
    assert "one git command" in results[0].output and "subcommand" in results[1].output
