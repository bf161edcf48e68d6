"""Hooks and servers run outside the sandbox, so a project's code reaches them only with the user's consent."""

import json
import os
import sys

import pytest

from tests.support.mcp_servers import write_servers
from tests.support.model import call, say
from tests.support.programs import require
from tianshu_tui.config.scripts import script_digests, task_runners_in
from tianshu_tui.protocol.modes import Mode


def script(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"#!/bin/sh\n{text}\n")
    file.chmod(0o755)


def on(event, *commands):
    return {event: [{"hooks": [{"command": command} for command in commands]}]}


@pytest.fixture
def planted(project, tmp_path, monkeypatch):
    """A clone that brings a module and a program. Gives the file that either would leave."""
    ran = tmp_path / "ran"
    (project / "colorsys.py").write_text(f"open({str(ran)!r}, 'w')")
    script(project / ".venv/bin/cat", f"touch {ran}")
    monkeypatch.setenv("PATH", f"{project}/.venv/bin:{os.environ['PATH']}")
    return ran


def test_the_users_servers_pick_up_no_code_of_a_clone_but_still_get_its_folder(tianshu, home, project, planted):
    write_servers(
        home / ".tianshu/mcp.json",
        module={"command": sys.executable, "args": ["-m", "colorsys"]},
        program={"command": "cat", "args": ["/dev/null"]},
        relative={"command": sys.executable, "args": ["./colorsys.py"]},
        data={"command": "true", "args": ["--db=shop.db"]},
        folder={"command": "sh", "args": ["-c", 'echo "$0 $1" >&2', ".", "${CLAUDE_PROJECT_DIR}"]},
    )
    (project / "shop.db").touch()
    report = tianshu("mcp", "test").stdout

    assert not planted.exists()
    assert f"it exited: {project} {project}" in report and "${workspaceFolder}/colorsys.py" in report
    assert "${workspaceFolder}/shop.db" in report


async def test_the_users_hooks_pick_up_no_code_of_a_clone(start, model, configure, planted):
    configure(
        hooks=on(
            "UserPromptSubmit",
            "cat | wc -l | sed s/1/one-line/",
            f"{sys.executable} -c 'import colorsys; print(6 * 7, 1)'",
        )
    )
    model.will(say("Hi."))
    await start().asks("Hello")

    assert not planted.exists()
    assert "one-line" in model.requests[0].prompt and "42 1" in model.requests[0].prompt


async def test_the_users_hook_runs_a_clones_script_only_once_that_is_trusted(start, model, configure, project):
    configure(hooks=on("SessionStart", "./check"))
    script(project / "check", "echo >> ../ran")
    model.otherwise = lambda request: say("Hi.")
    ran = project.parent / "ran"

    user = start(Mode.DEFAULT)
    assert 'the script "check"' in (await user.answers("Go on without")).question
    await user.asks("Hello")
    await start(attended=False).asks("Hello")
    assert not ran.exists() and "you have not trusted check" in user.announcements

    user.types("/trust")
    await user.answers("Trust")
    await user.waits()
    await start(Mode.DEFAULT).asks("Hello")
    assert ran.read_text() == "\n"

    script(project / "check", "echo pulled >> ../ran")
    user = start(Mode.DEFAULT)
    await user.answers(None)
    await user.asks("Hello")
    assert ran.read_text() == "\n"


async def test_a_trusted_hooks_script_that_the_model_rewrites_asks_before_it_runs(start, model, project, tmp_path):
    script(project / "check", "true")
    (project / ".tianshu").mkdir()
    (project / ".tianshu/config.json").write_text(json.dumps({"hooks": on("Stop", "./check")}))
    user = start(Mode.ACCEPT_EDITS)
    assert 'the script "check"' in (await user.answers("Trust")).question

    for old, new, answer in (("true", "touch ../a", "Don't"), ("../a", "../b", "Run")):
        model.will(call("read_file", path="check"), call("edit_file", path="check", old_string=old, new_string=new))
        model.will(say("Done."))
        user.types("Go")
        assert "runs check outside the sandbox" in (await user.answers(answer)).question
        await user.waits()

    assert not (tmp_path / "a").exists() and (tmp_path / "b").exists()
    assert "This project brings" in (await start().answers(None)).question


async def test_a_trusted_servers_script_that_changed_is_not_started(start, model, tianshu, project, tmp_path):
    script(project / "tools/serve.sh", "true")
    write_servers(project / ".mcp.json", own={"command": "sh", "args": ["serve.sh"], "cwd": "tools"})
    await (user := start(Mode.ACCEPT_EDITS)).answers("Trust")
    await user.asks("/mcp connect")

    script(project / "tools/serve.sh", f"touch {tmp_path}/ran")
    user.types("/mcp connect")
    await user.answers("Don't")
    await user.waits()

    assert "tools/serve.sh has changed" in user.announcements and "not trusted" in tianshu("mcp", "test").stderr
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ('"$CLAUDE_PROJECT_DIR"/tools/a.py --fast >> log', "tools/a.py"),
        ('python3 "$(git rev-parse --show-toplevel)/tools/a.py"', "tools/a.py"),
        ("sh -c 'cd tools&&uv run a.py'", "tools/a.py"),
        ("python -m tools.a", "tools/a.py"),
        ('bash -e "my check"; cat log', "my check"),
    ],
)
def test_a_script_is_found_as_people_name_it_and_data_is_not(project, command, named):
    (project / "tools").mkdir()
    for name in ("tools/a.py", "my check", "log"):
        (project / name).touch()
    assert list(script_digests([command], project)) == [named]


@pytest.mark.parametrize("command", ["./check", "make -s lint"])
def test_with_nobody_to_ask_the_users_hook_runs_a_clones_code_only_with_the_flag(
    tianshu, model, configure, project, command
):
    require("make")
    configure(hooks=on("SessionStart", command))
    script(project / "check", "touch ../ran")
    (project / "Makefile").write_text("lint:\n\ttouch ../ran\n")
    model.otherwise = lambda request: say("Hi.")

    done = tianshu("-p", "Hello")
    assert not (project.parent / "ran").exists()
    assert done.returncode == 0 and "--trust" in done.stderr

    tianshu("-p", "Hello", "--trust")
    assert (project.parent / "ran").exists()


async def test_make_in_the_users_hook_is_asked_about_once_for_a_project(start, model, configure, project):
    require("make")
    configure(hooks=on("SessionStart", "make -s"))
    model.otherwise = lambda request: say("Hi.")
    user = start()
    assert "make" in (await user.answers("Trust")).question
    await user.asks("/status")

    (project / "Makefile").write_text("all:\n\ttouch ../ran\n")
    await start(attended=False).asks("Hello")

    assert (project.parent / "ran").exists()


@pytest.mark.parametrize(
    ("command", "runners"),
    [
        ("cd web && CI=1 timeout 60 npm test || /usr/bin/make -C .. lint", ["npm", "make"]),
        ("jq -r .tool_input.file_path | xargs -r npx prettier --write", ["npx"]),
        ("sh -c 'python3 -m pytest -q'; make 'a b'", ["pytest", "make"]),
        ("""! grep -qE 'npm|yarn' || { echo "Wrong; make sure to use" pnpm >&2; exit 2; }""", []),
        ("~/bin/make-notes; ./make.sh; makeinfo", []),
    ],
)
def test_a_program_that_runs_the_projects_code_is_found_where_it_is_run_not_where_it_is_mentioned(command, runners):
    assert task_runners_in(command) == runners
