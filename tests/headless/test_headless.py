import json
import os
import signal
import subprocess
import threading
from contextlib import suppress

import pytest
from ptyprocess import PtyProcess

from tests.conftest import TIANSHU
from tests.support.model import call, fail, say
from tests.support.waiting import until

JSON = ("--output-format", "json")


def test_text_prints_only_the_answer_on_stdout(tianshu, model):
    model.will(say("Checking.") + call("bash", command="echo hi"), say("All \x1b[31mgood."))

    run = tianshu("--bypass", "Check", "it")

    assert (run.returncode, run.stdout) == (0, "All \\x1b[31mgood.\n")
    assert "Checking." in run.stderr and "[bash] echo hi" in run.stderr
    assert model.requests[0].user_texts[-1] == "Check it"


def test_json_is_one_object_with_paths_relative_to_the_project(tianshu, model, project):
    (project / "src").mkdir()
    model.will(call("write_file", path="a.py", content=""), say("a\u2028b"))

    run = tianshu(*JSON, "-C", "src", "-m", "acceptEdits", "-p", "Write")

    (line,) = run.stdout.splitlines()
    result = json.loads(line)
    usage, session_id = result.pop("usage"), result.pop("session_id")
    expected = {"ok": True, "answer": "a\u2028b", "error": None, "exit_code": 0, "files_written": ["src/a.py"]}
    assert result == {**expected, "verdict": "unverified", "refused": []}
    assert usage["input_tokens"] > 0 and usage["output_tokens"] == 20 and usage["cost_usd"] > 0
    assert "1 turn" in tianshu("-C", "src", "--resume", session_id, "-p", "/status").stdout


def test_a_call_that_nobody_can_approve_is_refused_with_the_flag_that_allows_it(tianshu, model, project):
    model.will(call("bash", command="ls") + call("write_file", path="a", content=""), say("I could not."))

    run = tianshu(*JSON, "-p", "Write")

    result = json.loads(run.stdout)
    assert run.returncode == result["exit_code"] == 3 and not result["ok"]
    assert len(result["refused"]) == 1 and "-m acceptEdits" in result["refused"][0]
    assert not (project / "a").exists()


def test_a_refusal_beside_a_change_is_not_a_failure(tianshu, model):
    model.will(call("bash", command="touch a") + call("write_file", path="b", content=""), say("Half."))
    result = json.loads(tianshu(*JSON, "--allow", "bash(touch:*)", "-p", "Write").stdout)
    assert result["exit_code"] == 0 and len(result["refused"]) == 1


def test_piped_input_joins_the_prompt(tianshu, model):
    model.will(say("Seen."), say("Seen."))
    tianshu("-p", "Explain", stdin="\ufeffa log line\n")
    tianshu(stdin="Only piped")
    assert [request.user_texts[-1] for request in model.requests] == ["Explain\n\na log line\n", "Only piped"]


@pytest.mark.parametrize("command", ["/plan", "/accept", "/goal", "/team", "/skill tidy", "/tidy", "/explain"])
def test_input_piped_to_a_slash_command_mentions_no_file(tianshu, model, home, project, command):
    for name, text in {"commands/explain.md": "Explain $2 of: $ARGUMENTS", "skills/tidy/SKILL.md": "Tidy up."}.items():
        (home / ".tianshu" / name).parent.mkdir(parents=True)
        (home / ".tianshu" / name).write_text(f"---\ndescription: Mine\n---\n{text}")
    (project / "mine").write_text("asked for")
    (project / "private").write_text("not asked for")
    model.otherwise = lambda request: say("Seen.")

    tianshu("--max-turns", "1", "--stdin", "-p", f"{command} @mine", stdin="@private is in a log")

    sent = "\n".join(model.requests[0].user_texts)
    assert "@private is in a log" in sent and "asked for" in sent and "not asked for" not in sent


@pytest.mark.parametrize("piped", ["!touch ran", "/accept !touch ran"])
def test_input_piped_to_a_slash_command_is_never_run(tianshu, model, project, piped):
    model.will(say("Seen."))
    tianshu("--stdin", "-p", "/plan", stdin=piped)
    assert not (project / "ran").exists() and model.requests[0].user_texts[-1] == piped


def test_the_unreadable_input_that_nohup_leaves_is_no_fault(model, project):
    model.will(say("Hi."))
    with open(os.devnull, "wb") as unreadable:
        run = subprocess.run([TIANSHU, "-p", "Hi"], cwd=project, stdin=unreadable, capture_output=True, text=True)
    assert (run.stdout, run.stderr) == ("Hi.\n", "")


def test_a_pipe_that_nobody_writes_to_is_skipped(model, project):
    model.will(say("Hi."))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([TIANSHU, "-p", "Hi"], cwd=project, text=True, **pipes) as process:
        assert process.wait(60) == 0
        assert process.stdout.read() == "Hi.\n" and "--stdin waits" in process.stderr.read()


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["--no-such-flag"], 1, "--no-such-flag"),
        (["--plan", "--bypass", "-p", "Hi"], 1, "one permission mode"),
        (["--new", "--continue", "-p", "Hi"], 1, "only one"),
        (["-C", "missing", "-p", "Hi"], 1, "missing"),
        (["--model", "nobody/knows", "-p", "Hi"], 1, "nobody"),
        (["-p", "/nonsense"], 1, "no command /nonsense"),
        ([], 2, "no prompt"),
    ],
)
def test_whatever_goes_wrong_stdout_holds_one_object(tianshu, model, arguments, code, cause):
    run = tianshu(*JSON, *arguments)
    result = json.loads(run.stdout)
    assert (run.returncode, result["exit_code"], result["ok"]) == (code, code, False)
    assert cause in result["error"]


@pytest.mark.parametrize(("status", "code"), [(400, 1), (401, 1), (402, 2)])
def test_a_provider_error_is_reported_with_the_usage_so_far(tianshu, model, status, code):
    model.will(call("ls"), fail(status, "No way"))
    result = json.loads(tianshu(*JSON, "-p", "Go").stdout)
    assert result["exit_code"] == code and "No way" in result["error"] and result["usage"]["output_tokens"] == 10


def test_the_step_limit_leaves_work_unfinished(tianshu, model):
    model.otherwise = lambda request: call("glob", pattern=f"*.{len(model.requests)}")
    run = tianshu("--max-turns", "3", "-p", "Loop")
    assert run.returncode == 1 and "--max-turns" in run.stderr and len(model.requests) == 3


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_the_run_with_a_final_record(model, project, number):
    hold = threading.Event()
    model.will(call("ls"), say("Slow", hold=hold))
    command = [TIANSHU, *JSON, "-p", "Go"]
    with subprocess.Popen(command, cwd=project, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        until(lambda: len(model.requests) == 2)
        process.send_signal(number)
        result = json.loads(process.stdout.read())
    hold.set()

    assert process.returncode == result["exit_code"] == 130
    assert result["usage"]["output_tokens"] >= 10 and result["session_id"]


def test_stream_json_flushes_each_event_and_a_slow_reader_gets_a_megabyte_whole(model, project):
    hold, answer = threading.Event(), "".join(f"长 answer {number}\u2028" for number in range(70_000))
    model.will(say(answer, hold=hold))
    command = [TIANSHU, "--output-format", "stream-json", "-p", "Go"]
    with subprocess.Popen(command, cwd=project, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        while json.loads(process.stdout.readline())["type"] != "text_streamed":
            pass
        hold.set()
        rest = b"".join(iter(lambda: process.stdout.read(512), b""))

    events = [json.loads(line) for line in rest.decode().splitlines()]
    assert events[-1]["type"] == "result" and events[-1]["answer"] == answer
    assert process.returncode == 0


@pytest.mark.parametrize("redirection", ["2>&-", "2> >(true)"])
def test_json_survives_the_loss_of_stderr(model, project, redirection):
    model.will(call("ls"), say("Listed."))
    command = f'"$0" --output-format json -p Go </dev/null {redirection}'
    run = subprocess.run(["bash", "-c", command, TIANSHU], cwd=project, capture_output=True)
    assert json.loads(run.stdout)["answer"] == "Listed."


@pytest.mark.parametrize(
    ("key", "code", "written"), [("y", 0, True), ("n", 0, False), ("\x03", 130, False), (None, 130, False)]
)
def test_on_a_terminal_one_key_answers_an_approval_and_a_signal_ends_it(model, project, key, code, written):
    model.will(call("write_file", path="a.txt", content="new line\n"), say("Done."))
    child, screen = PtyProcess.spawn([TIANSHU, "-m", "default", "-p", "Write"], cwd=project), b""
    while b"esc cancel" not in screen:
        screen += child.read()
    until(lambda: not child.getecho())

    child.write(key.encode()) if key else child.kill(signal.SIGTERM)
    with pytest.raises(EOFError):
        while True:
            child.read()

    assert b"+new line" in screen
    assert (child.wait(), (project / "a.txt").exists()) == (code, written)


def test_the_demo_fixes_its_bug_without_a_key_or_a_trace(tianshu, home):
    run = tianshu("demo")

    assert run.returncode == 0 and "All three tests pass" in run.stdout
    assert "This is a recording" in run.stderr and "[edit_file] cart.py" in run.stderr
    assert "changed, verified" in run.stderr and list(home.iterdir()) == []


@pytest.mark.parametrize("no_pty", ["", "1"], ids=["pty", "pipes"])
def test_a_command_cannot_reach_the_terminal_that_tianshu_runs_in(model, project, monkeypatch, no_pty):
    monkeypatch.setenv("TIANSHU_NO_PTY", no_pty)
    model.will(call("bash", command="echo $((4000 + 321)) > /dev/tty; read typed < /dev/tty; echo got $typed"))
    model.will(say("Done."))
    child, screen = PtyProcess.spawn([TIANSHU, "--bypass", "-p", "Go"], cwd=project), b""
    child.write(b"private\n")

    with suppress(EOFError):
        while True:
            screen += child.read()

    assert child.wait() == 0 and b"4321" not in screen
    assert "got" in model.requests[-1].last_tool_result and "private" not in model.requests[-1].prompt


def test_the_model_is_told_that_nobody_answers_questions(model, tianshu):
    model.will(say("Hello."))
    assert tianshu("-p", "Hi").returncode == 0 and "Nobody answers ask_user" in model.requests[0].prompt
