import json
import shutil

from tests.support.model import call, say
from tests.support.programs import git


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
