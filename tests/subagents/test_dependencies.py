"""A worktree runs its own code's tests, with the project's dependencies."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.files import put
from tests.support.model import call
from tests.support.programs import git, require
from tests.support.subagents import delegate, result


async def printed_in_worktree(scripts, start, project, path, content, command):
    git(project, "add", ".")
    git(project, "commit", "-qm", "Start")
    scripts[""] = [delegate("patch_proposal", "change")]
    change = call("bash", command=f"cat > {path} <<'END'\n{content}\nEND")
    scripts["change"] = [change + call("bash", command=f"{command}; git status --short"), result("Changed")]
    await start().asks("Go")
    assert (project / path).read_text() == f"{content}\n"
    return scripts.requests["change"][-1].last_tool_result.split("\n")


def editable_install(folder, project, how):
    """As `pip install -e .` leaves it, with setuptools' import hook or with a plain path."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    [packages] = folder.glob("lib/*/site-packages")
    hook = f"import sys; sys.path.append({str(project / 'src')!r})"
    files = {"__editable__.shop.pth": "import __editable___shop_finder", "__editable___shop_finder.py": hook}
    put(
        packages, {"library.py": "NAME = 'library'", **(files if how == "hook" else {"shop.pth": str(project / "src")})}
    )
    put(folder, {"bin/shop": f"#!{folder}/bin/python\nimport shop, library; print(shop.VERSION, library.NAME)"})
    (folder / "bin/shop").chmod(0o755)


@pytest.mark.parametrize(("how", "command"), [("path", ".venv/bin/shop"), ("hook", "shop"), ("elsewhere", "shop")])
async def test_an_editable_python_install(scripts, start, project, tmp_path, monkeypatch, how, command):
    put(project, {"src/shop.py": "VERSION = 'old'\n", "pyproject.toml": "", ".gitignore": ".venv/\n__pycache__/\n"})
    environment = tmp_path / "environment" if how == "elsewhere" else project / ".venv"
    editable_install(environment, project, how)
    monkeypatch.setenv("PATH", f"{environment}/bin:{os.environ['PATH']}")
    if how == "elsewhere":  # The sandbox hides the test's own temporary folder.
        monkeypatch.setattr("tianshu_tui.workspace.sandbox.bubblewrap._SYSTEM_PATH", str(tmp_path))

    lines = await printed_in_worktree(scripts, start, project, "src/shop.py", "VERSION = 'new'", command)

    assert lines == ["new library", " M src/shop.py"]


async def test_a_node_workspace(scripts, start, project, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.path.dirname(require('node'))}:{os.environ['PATH']}")
    files = {
        ".gitignore": "node_modules/\n",
        "package.json": json.dumps({"workspaces": ["packages/*"]}),
        "packages/core/package.json": json.dumps({"name": "@shop/core", "version": "1.0.0"}),
        "packages/core/index.js": "module.exports = 'old'\n",
        "packages/app/test.js": "console.log(require('@shop/core'), require('nested'))\n",
    }
    put(project, files)
    subprocess.run([require("npm"), "install", "--offline", "--no-audit"], cwd=project, check=True, capture_output=True)
    put(project, {"packages/app/node_modules/nested/index.js": "module.exports = 'nested'"})
    change = ("packages/core/index.js", "module.exports = 'new'")

    lines = await printed_in_worktree(scripts, start, project, *change, "node packages/app/test.js")

    assert lines == ["new nested", " M packages/core/index.js"]


async def test_a_go_module(scripts, start, project, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.path.dirname(require('go'))}:{os.environ['PATH']}")
    files = {
        "go.mod": "module shop\n\ngo 1.19\n\nrequire core v0.0.0\n\nreplace core => ./core\n",
        "main.go": 'package main\n\nimport "core"\n\nfunc main() { println(core.Version) }\n',
        "core/go.mod": "module core\n",
        "core/core.go": 'package core\n\nconst Version = "old"\n',
    }
    put(project, files)

    lines = await printed_in_worktree(
        scripts, start, project, "core/core.go", 'package core\n\nconst Version = "new"', "go run ."
    )

    assert lines == ["new", " M core/core.go"]
