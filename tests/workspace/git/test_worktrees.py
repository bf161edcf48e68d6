import json
import shutil

import pytest

from tests.support.model import call, say
from tests.support.programs import git, require


def test_a_session_works_in_its_own_worktree_and_finds_it_again(commit, project, home, model, tianshu):
    commit({"src/a.py": "1\n"})
    (project / "src/a.py").write_text("mine\n")
    model.will(call("write_file", path="b.py", content="2\n") + call("bash", command="cat a.py"), say("Done."))
    flags = ("-C", "src", "--worktree", "fix/cart")

    done = tianshu(*flags, "--bypass", "-p", "Go", "--output-format", "json")

    [tree] = (home / ".tianshu/worktrees").glob("*/*")
    assert json.loads(done.stdout)["files_written"] == ["src/b.py"] and str(tree) in done.stderr
    assert model.requests[-1].last_tool_result == "1"
    assert git(tree, "status", "--short", "--branch") == "## fix/cart\n?? src/b.py\n"
    assert git(project, "status", "--short", "--branch") == "## main\n M src/a.py\n"
    assert "1 turn" in tianshu(*flags, "--continue", "-p", "/status").stdout

    git(tree, "add", "-A")
    git(tree, "commit", "-qm", "Kept")
    shutil.rmtree(tree)
    assert tianshu(*flags, "-p", "/status").returncode == 0
    assert (tree / "src/b.py").read_text() == "2\n"


def test_what_cannot_be_a_worktree_is_refused_with_its_cause(commit, project, home, model, tianshu):
    def refusal(name, **how):
        done = tianshu(f"--worktree={name}", "-p", "Go", **how)
        assert done.returncode == 1
        return done.stderr

    assert "Commit first" in refusal("x")
    commit({"a.py": "1\n"})
    assert "cannot name a worktree" in refusal("a/../../x")
    assert "already" in refusal("main")
    assert "not in a git repository" in refusal("x", cwd=home)
    assert git(project, "branch") == "* main\n"


@pytest.mark.parametrize("flags", [(), ("--worktree", "w")])
def test_a_sandboxed_commit_needs_no_approval_and_leaves_secrets_out(commit, project, home, model, tianshu, flags):
    require("bwrap")
    commit({"a.py": "1\n", ".env": "A=marker-4f1e\n"})
    tianshu(*flags, "-p", "/status")
    tree = next((home / ".tianshu/worktrees").glob("*/w"), project)
    for name in ("a.py", ".env", "new.pem"):
        (tree / name).write_text("B=marker-4f1e\n" if name != "a.py" else "2\n")
    model.will(*(call("git", args=args) for args in ("diff", "add -A", "commit -am Fix")), say("Done."))

    done = tianshu(*flags, "-m", "acceptEdits", "-p", "Commit")

    assert git(tree, "show", "--name-only", "--format=%s").split() == ["Fix", "a.py"], model.requests[-1].tool_results
    assert git(tree, "status", "--short") == " M .env\n?? new.pem\n"
    assert done.returncode == 0 and "marker-4f1e" not in model.requests[-1].prompt
