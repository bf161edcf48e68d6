"""A first day with the real command. These tests use nothing that only one system has, so they run on all three."""

import json
import os
import sys
from pathlib import PureWindowsPath

import pytest

from tests.support.model import call, say
from tests.support.programs import require
from tianshu_tui.workspace.files.windows_names import windows_objection

KEY = "sk-stored-0123456789abcdef"


@pytest.fixture
def project(tmp_path):
    """It is no repository, so that the tests also run under Wine, which has no git."""
    (folder := tmp_path.resolve() / "my project").mkdir()
    return folder


def succeeded(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def results_of(model):
    return [request.last_tool_result for request in model.requests[1:]]


def test_doctor_reports_and_gives_this_systems_advice(tianshu):
    report = tianshu("doctor").stdout

    assert "can be written" in report
    assert ("GNOME" in report) == (sys.platform == "linux")


def test_a_stored_key_and_a_setting_are_used(tianshu, model, home, monkeypatch):
    monkeypatch.delenv("SCRIPTED_KEY")
    if sys.platform == "win32":  # Its keyring never opens a dialog, and the entry is named after this test's home.
        monkeypatch.delenv("PYTHON_KEYRING_BACKEND")
    model.will(say("你好 ✓"))

    stored = tianshu("config", "set-key", "scripted", stdin=f"{KEY}\r\n")
    succeeded(tianshu("config", "set-approval", "acceptEdits"))

    assert ("OS keyring" in succeeded(stored) + stored.stderr) == (sys.platform == "win32")
    assert "acceptEdits" in succeeded(tianshu("config", "show"))
    assert succeeded(tianshu("-p", "Greet", stdin="问候 ✓")).strip() == "你好 ✓"
    assert "问候 ✓" in model.requests[-1].prompt and KEY in str(model.requests[-1].headers)


def test_file_tools_keep_line_ends_and_stay_in_the_project(tianshu, model, project, lay_out):
    lay_out({"src/旧 a.py": b"one = 1\r\ntwo = 2\r\n", ".env": "TOKEN=hunter2-0123456789\n", "../outside.txt": "far"})
    model.will(
        call("read_file", path=os.path.join("src", "旧 a.py")),
        call("edit_file", path=str(project / "src/旧 a.py"), old_string="1\ntwo", new_string="1\nthree"),
        call("write_file", path="new/b.txt", content="a\nb\n"),
        call("glob", pattern="**/*.py"),
        call("grep", pattern="three|hunter2"),
        call("read_file", path=".env"),
        call("write_file", path="../outside.txt", content="near"),
        call("write_file", path="con.txt", content="a"),
        say("Done."),
    )

    done = tianshu("-p", "Go on", "--mode", "acceptEdits")

    read, _, _, globbed, found, *_ = results = results_of(model)
    assert "Done." in done.stdout, (done.stderr, results)
    assert "two = 2" in read and "src/旧 a.py" in globbed and "three = 2" in found, results
    assert (project / "src/旧 a.py").read_bytes() == b"one = 1\r\nthree = 2\r\n"
    assert ("for a device" if sys.platform == "win32" else "Created") in results[-1]
    assert (project / "new/b.txt").read_bytes() == b"a\nb\n"
    assert (project.parent / "outside.txt").read_text() == "far" and "hunter2" not in str(results)


def test_a_session_is_continued_exported_and_deleted(tianshu, model, project):
    model.will(call("write_file", path="a.txt", content="a"), say("Written ✓"), say("Again."))

    first = tianshu("-p", "Write 文件", "--mode", "acceptEdits", "--output-format", "json")
    session = json.loads(succeeded(first))["session_id"]
    succeeded(tianshu("--continue", "-p", "Once more"))

    assert "Written" in model.requests[-1].prompt and not model.prefix_breaks
    assert "Write 文件" in succeeded(tianshu("sessions", "list"))
    assert "Written ✓" in succeeded(tianshu("sessions", "export", session))
    succeeded(tianshu("sessions", "delete", session))
    assert "Write 文件" not in succeeded(tianshu("sessions", "list"))


def test_a_command_runs(tianshu, model):
    require("git")  # On Windows, it brings the shell.
    model.will(call("bash", command="echo from-the-shell; exit 3"), say("Done."))

    succeeded(tianshu("-p", "Go on", "--mode", "bypass"))

    assert "from-the-shell" in model.requests[-1].last_tool_result and "3" in model.requests[-1].last_tool_result


@pytest.mark.parametrize(
    ("path", "objection"),
    [
        (".git::$INDEX_ALLOCATION/hooks/pre-commit", "stream"),
        (".env::$DATA", "stream"),
        ("src/Con.txt", "device"),
        ("NUL", "device"),
        (r"\\?\C:\work\a", "drive letter"),
        (r"\\elsewhere\share\a", "drive letter"),
        (r"\\FILES\team\b", ""),
        (r"D:\console\com10.py", ""),
    ],
)
def test_a_path_that_windows_takes_for_something_else_is_recognized(path, objection):
    project = PureWindowsPath(r"\\files\team\work")

    found = windows_objection(project / path, project)

    assert objection in found and bool(found) == bool(objection)
