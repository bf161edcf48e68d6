import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.agent.goals.conftest import CHECK, PYTEST, bash, write
from tests.support.model import call, say
from tests.support.programs import require
from tianshu_tui.presentation.status_text import headline
from tianshu_tui.protocol.entries import CheckRan, TurnJudged
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.workspace.testing import find_tests


@pytest.mark.parametrize(
    ("steps", "verdict"),
    [
        ([write("42")], "unverified"),
        ([write("42"), CHECK], "verified"),
        ([write("41"), CHECK], "failed"),
        ([write("41"), bash("sh check.sh; true"), bash("sh check.sh || true")], "unverified"),
        ([write("41"), CHECK, bash("sh check.sh || true")], "failed"),
        ([write("42"), CHECK, write("41")], "unverified"),
        ([write("42"), CHECK, bash("echo 1 > other.py")], "unverified"),
        ([bash("echo 42 > answer.py"), CHECK], "verified"),
        ([bash("echo 42 > answer.py && sh check.sh")], "verified"),
        ([write("41"), CHECK, write("40"), write("", "lint.sh"), bash("sh lint.sh")], "unverified"),
        ([write("42"), bash("./missing/pytest")], "blocked"),
        ([write("42"), bash("sleep 0.4; sh check.sh", background=True), call("job", id=1, action="wait")], "verified"),
    ],
)
async def test_the_verdict_comes_from_exit_codes_and_costs_no_request(checked, start, model, steps, verdict):
    model.will(*steps, say("All tests pass."))
    user = start()
    await user.asks("Answer")

    assert [judged.verdict for judged in user.saw(TurnJudged)] == [verdict]
    assert len(model.requests) == len(steps) + 1


async def test_a_job_that_started_before_the_last_change_proves_nothing(checked, start, model):
    job = bash("until [ -f other.py ]; do sleep 0.02; done; sh check.sh", background=True)
    model.will(write("42"), job, write("x", "other.py"), call("job", id=1, action="wait"), say("Done."))
    user = start()
    await user.asks("Answer")
    assert user.results[-1].summary == "exit 0" and user.saw(TurnJudged)[0].verdict == "unverified"


async def test_a_refused_check_leaves_the_change_blocked(checked, start, model, no_sandbox):
    model.will(write("42"), call("run_tests"), say("Done."))
    user = start(Mode.ACCEPT_EDITS, attended=False)
    await user.asks("Answer")
    assert headline(user.saw(TurnJudged)[0]) == "1 file changed, blocked: `make test` was not allowed to run."


def test_a_failed_verdict_is_in_the_json_and_leaves_the_exit_code_alone(checked, tianshu, model):
    model.will(write("41"), CHECK, say("Done."), say("Nothing to do."))
    run = tianshu("--bypass", "--output-format", "json", "-p", "Answer")
    assert run.returncode == 0 and json.loads(run.stdout)["verdict"] == "failed"
    assert "1 file changed, failed: `sh check.sh` exited 1." in run.stderr
    assert json.loads(tianshu("--continue", "--output-format", "json", "-p", "And?").stdout)["verdict"] is None


async def test_evidence_survives_a_restart_and_goes_back_with_a_rewind(checked, start, model):
    model.will(write("42"), CHECK, say("One."), write("x", "other.py"), say("Two."))
    first = start()
    await first.asks("One")
    await first.asks("Two")
    await first.quits()

    user = start(start="continue")
    await user.asks("/evidence")
    assert "unverified  other.py" in user.announcements and "verified    answer.py" in user.announcements
    await user.asks("/rewind 2")
    user.events.clear()
    await user.asks("/evidence")
    assert "verified  answer.py" in user.announcements and "other.py" not in user.announcements


async def test_failures_from_before_the_turn_are_told_apart(project, start, model):
    (project / "answer.py").write_text("x = 1")
    tests = "import answer\ndef test_old(): assert False\ndef test_x(): assert answer.x > 0\n"
    (project / "test_a.py").write_text(tests)
    run, read = bash(PYTEST), call("read_file", path="answer.py")
    model.will(run, read, write("x = 22"), run, say("Fine."), write("x = -333"), run, say("Broken."))
    user = start()
    await user.asks("One")
    await user.asks("Two")

    harmless, harmful = user.saw(TurnJudged)
    assert (harmless.verdict, harmless.files) == ("blocked", 1) and "1 failure from before" in harmless.reason
    assert harmful.verdict == "failed" and "test_x" in harmful.reason and "test_old" not in harmful.reason
    assert "[test_a.py::test_old failed before your changes too.]" in model.requests[-1].last_tool_result


async def test_the_checks_that_a_project_names_must_all_pass(checked, start, model):
    (checked / ".tianshu").mkdir()
    (checked / ".tianshu/config.json").write_text(json.dumps({"agent": {"checks": ["sh check.sh", "wc answer.py"]}}))
    model.will(write("42"), CHECK, call("deliver_task"), call("run_tests"), call("deliver_task"), say("Done."))
    user = start()
    await user.asks("Answer")

    assert "`wc answer.py` has not passed" in user.results[2].output
    assert user.results[-1].summary == user.saw(TurnJudged)[0].verdict == "verified"


async def test_delivering_takes_no_excuse_while_there_are_tests_to_run(checked, start, model):
    excuse = call("deliver_task", why_unchecked="Trust me")
    model.will(write("41"), excuse, CHECK, excuse, say("Stuck."))
    user = start()
    await user.asks("Answer")
    assert [result.summary for result in user.results if result.tool == "deliver_task"] == ["sent back"] * 2


async def test_without_tests_delivering_records_why_nothing_was_checked(start, model):
    model.will(write("42"), call("deliver_task"), call("deliver_task", why_unchecked="It needs a GPU"), say("Done."))
    user = start()
    await user.asks("Answer")

    assert [result.summary for result in user.results[1:]] == ["sent back", "unchecked"]
    assert headline(user.saw(TurnJudged)[0]) == "1 file changed, blocked: the model says: It needs a GPU."


async def test_run_tests_returns_pytests_failures_without_the_noise(project, start, model, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    (project / "pytest.ini").write_text("[pytest]\naddopts = -vv")
    passing = "".join(f"def test_fine_{number}(): pass\n" for number in range(100))
    (project / "test_a.py").write_text(f"{passing}def test_sum(): assert 1 + 1 == 3\n")
    model.will(call("run_tests"), say("One fails."))
    user = start()
    await user.asks("Test")

    output = user.results[0].output
    assert "assert (1 + 1) == 3" in output and "1 failed, 100 passed" in output and "test_fine" not in output
    assert user.saw(CheckRan)[0].failures == ("test_a.py::test_sum",)


async def test_run_tests_runs_npms_test_script(project, start, model, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(require('npm')).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("NPM_CONFIG_UPDATE_NOTIFIER", "false")
    (project / "package.json").write_text('{"scripts": {"test": "node --test"}}')
    (project / "a.test.js").write_text("const t = require('node:test'); t('fine', () => {}); t('sum', () => { x })")
    model.will(call("run_tests"), say("One fails."))
    user = start()
    await user.asks("Test")
    assert "x is not defined" in user.results[0].output and user.saw(CheckRan)[0].failures


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"Cargo.toml": ""}, "cargo test -q"),
        ({"go.mod": ""}, "go test ./..."),
        ({"package.json": '{"scripts": {"test": "jest"}}', "pnpm-lock.yaml": ""}, "pnpm test"),
        ({"package.json": '{"scripts": {"test": "echo \\"Error: no test specified\\" && exit 1"}}'}, None),
        ({"Makefile": "all:\ncheck: all\n"}, "make check"),
    ],
)
def test_the_runner_is_found_from_a_subfolder(project, files, command):
    for name, text in files.items():
        (project / name).write_text(text)
    found = find_tests(project / "src", project, ())
    assert (found and (found.text, found.cwd)) == (command and (command, project))


def test_a_command_that_holds_no_check_does_not_load_the_parser(project, model):
    model.will(bash("echo 1 | tee -a notes.txt"), say("Done."))
    command = [sys.executable, "-X", "importtime", "-m", "tianshu_tui", "--bypass", "-p", "Go"]
    run = subprocess.run(command, cwd=project, input="", capture_output=True, text=True)
    assert "1 file changed, unverified" in run.stderr and "tree_sitter" not in run.stderr
