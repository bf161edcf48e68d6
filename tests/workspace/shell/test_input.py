import asyncio
import sys

import pytest

from tests.support.programs import git, require
from tianshu_tui.protocol.events import TerminalWaiting

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux shows who waits for input")


def python(code):
    return f"{sys.executable} -c '{code}'"


async def test_git_opens_no_pager_and_no_editor(console, project, monkeypatch):
    for name in ("PAGER", "GIT_PAGER", "EDITOR", "GIT_EDITOR"):
        monkeypatch.setenv(name, "sleep 600;")
    git(project, "commit", "--allow-empty", "-m", "\n".join(f"line {number}" for number in range(200)))

    log = await console.text("git log")
    commit = await console.text("git -c user.name=a -c user.email=a@example.invalid commit --allow-empty")

    assert log.endswith("line 199")
    assert "empty commit message" in commit


async def test_a_password_prompt_gets_end_of_input(console):
    assert "EOFError" in await console.text(python("import getpass; getpass.getpass()"))


async def test_reading_standard_input_finds_its_end(console):
    assert (await console.text("cat; read a; read b; echo went on")).startswith("went on")


@linux_only
@pytest.mark.parametrize("selector", ["Select", "Poll", "Epoll"])
async def test_an_event_loop_that_waits_for_the_terminal_gets_end_of_input(terminal, selector):
    code = f"import selectors; s = selectors.{selector}Selector(); s.register(0, 1); s.select(); print(input())"

    text = await terminal.text(python(code))

    assert "EOFError" in text
    assert "nobody can type here" in text


@linux_only
async def test_commands_that_insist_on_an_answer_are_stopped_with_the_reason(terminal):
    insisting = [
        'until read -p "Sure? " answer; do :; done',
        "stty raw; echo Sure?; cat >/dev/null",
        f"echo Sure?; {require('timeout')} 600 cat; true",
    ]

    for text in await asyncio.gather(*map(terminal.text, insisting)):
        assert text.startswith("Sure?")
        assert "[Stopped: it kept waiting for input" in text


async def test_a_quiet_command_that_reads_a_pipe_is_left_alone(terminal):
    assert await terminal.text("(sleep 0.8; echo late) | cat") == "late"


@linux_only
async def test_waiting_for_a_job_that_wants_input_says_so(terminal):
    await terminal.bash("read answer", background=True)

    assert "waiting for input" in (await terminal.job(id=1, action="wait")).text


@linux_only
async def test_a_person_answers_prompts_and_the_password_stays_out_of_everything(open_console):
    console = open_console(attended=True)
    call = asyncio.create_task(console.bash('read -p "Name: " n; read -sp "Password: " p; echo; echo "$n ${#p}"'))

    await console.eventually(lambda: TerminalWaiting("call_1", waiting=True, echo=True) in console.events)
    console.shell.type("艾达\r")
    await console.eventually(lambda: TerminalWaiting("call_1", waiting=True, echo=False) in console.events)
    console.shell.type("hunter2\r")

    assert (await call).text == "Name: 艾达\nPassword: \n艾达 7"
    assert "hunter2" not in repr(console.events)
    assert not [event for event in console.events if isinstance(event, TerminalWaiting)][-1].waiting


@pytest.mark.parametrize("keys", ["tok_12345678\r", "oops\x15tok_12345679\x7f8\r"])
async def test_a_line_that_is_typed_with_echo_is_masked_for_the_model(open_console, keys):
    console = open_console(attended=True)
    call = await console.begins('read -p "Token: " token; echo "Using $token, ${#token}"', until="Token")

    console.shell.type(keys)

    assert (await call).text == "Token: [masked:typed]\nUsing [masked:typed], 12"


async def test_a_long_paste_arrives_whole(open_console):
    console = open_console(attended=True)
    call = await console.begins("stty raw -echo; echo ready; head -c 100000 | wc -c", until="ready")

    console.shell.type("x" * 100_000)

    assert (await call).text.split() == ["ready", "100000"]


async def test_a_typed_ctrl_c_reaches_the_command(open_console):
    console = open_console(attended=True)
    call = await console.begins("echo ready; read answer", until="ready")

    console.shell.type("\x03")

    assert (await call).text.endswith("[exit 130 (SIGINT)]")
