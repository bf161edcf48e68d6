import os
import subprocess
import tempfile

import pytest

from tests.support.programs import require
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.tools import Command
from tianshu_tui.tools.bash import BashInput, bash


async def test_success_is_only_the_output_and_failure_adds_the_status(console):
    good, bad = await console.bash("echo out; echo err >&2"), await console.bash("echo oops; exit 3")

    assert (good.text, good.failed) == ("out\nerr", False)
    assert (bad.text, bad.failed) == ("oops\n[exit 3]", True)
    assert bad.summary.startswith("exit 3 · ")
    assert await console.text("true") == "[no output]"
    assert not console.artifacts.exists()


@pytest.mark.parametrize(
    "command",
    [
        "cat <<'END'\nit's \"$HOME\" `x` \\\nEND",
        'cat <<END\n"$((1 + 1))" it\'s\nEND\n',
        "echo hi # a comment",
        "echo one; exit 3",
        "set -eu; echo $# $LINENO\necho $LINENO; false; echo unreached",
        "trap 'echo bye' EXIT; echo hi",
        "exec echo replaced",
        "exec 3>a 4>b 9>c; echo x >&9; cat a b c",
        "echo 'wow!' 你好 \"a  b\"; printf 'no newline'",
        "yes | head -2; echo ${PIPESTATUS[0]}",
        "-x 2>/dev/null; echo $?",
        "sleep 0.01 & wait; echo waited",
    ],
)
async def test_a_command_does_what_it_does_in_plain_bash(console, project, command):
    plain = subprocess.run(["bash", "-c", "--", command], cwd=project, capture_output=True, text=True)
    status = f"\n[exit {plain.returncode}]" if plain.returncode else ""

    assert await console.text(command) == plain.stdout.rstrip("\n") + status
    assert await console.text("echo next") == "next"


async def test_a_command_may_be_longer_than_an_argument(terminal):
    assert (await terminal.text(f"wc -c <<END\n{'x' * 300_000}\nEND")).strip() == "300001"


async def test_looking_for_a_process_does_not_find_the_commands_own_shell(terminal):
    assert await terminal.text("ps -o args= -p $$ -p $PPID | grep -c 'only in this text'") == "0\n[exit 1]"


async def test_a_nul_is_refused(terminal):
    with pytest.raises(ToolError, match="NUL"):
        await terminal.bash("echo a\0b")


@pytest.mark.parametrize(
    ("command", "status"),
    [("kill 0", "143 (SIGTERM)"), ("kill -9 0", "137 (SIGKILL)"), ("kill -9 $$", "137 (SIGKILL)")],
)
async def test_a_command_that_kills_itself_is_reported_and_harms_nothing_else(console, command, status):
    assert await console.text(f"echo before; {command}") == f"before\n[exit {status}]"
    assert await console.text("echo next") == "next"


async def test_the_folder_carries_over_and_nothing_else_does(console, project):
    folder = project / "it's 目录"
    folder.mkdir()

    assert await console.text('export A=1; cd "it\'s 目录"; exit 0') == f"[The working folder is now {folder}.]"
    assert await console.text('pwd; echo "A=$A"; (cd /)') == f"{folder}\nA="
    assert bash(console.shell, BashInput(command="ls")).effects.runs == Command("ls", folder)


async def test_a_command_that_removes_its_own_folder_is_followed_by_one_in_the_project_root(console, project):
    assert f"The next command starts in {project}" in await console.text("mkdir d && cd d && rmdir ../d")
    assert await console.text("pwd") == f"{project}\n[{project}/d no longer exists, so this ran in {project}.]"
    assert await console.text("pwd") == str(project)


async def test_a_folder_removed_while_approval_was_pending_runs_nothing_elsewhere(terminal, project):
    await terminal.bash("mkdir d; cd d")
    approved = bash(terminal.shell, BashInput(command="touch made"))
    (project / "d").rmdir()

    with pytest.raises(ToolError, match="could not be started"):
        await approved.run(terminal.context)
    assert not (project / "made").exists()


async def test_the_environment_is_the_users_without_our_keys_or_their_terminal(console, monkeypatch):
    for name in ("SECRET_KEY", "GPG_TTY", "MINE"):
        monkeypatch.setenv(name, f"value of {name}")

    text = await console.text("env")

    assert "MINE=value of MINE" in text
    assert f"PATH={os.environ['PATH']}" in text
    assert "SECRET_KEY" not in text
    assert "GPG_TTY" not in text


async def test_a_variable_that_no_shell_could_name_is_passed_on(console, monkeypatch):
    monkeypatch.setenv("spring.profiles.active", "dev")

    assert await console.text("printenv spring.profiles.active; kill 0") == "dev\n[exit 143 (SIGTERM)]"


@pytest.mark.parametrize(("login", "used"), [("bash", "bash"), ("zsh", "zsh"), ("fish", "bash")])
async def test_the_users_shell_runs_without_its_startup_files(open_console, monkeypatch, home, project, login, used):
    monkeypatch.setenv("SHELL", require(login))
    monkeypatch.setenv("BASH_ENV", str(home / ".bashrc"))
    for name in (".bashrc", ".profile", ".zshenv", ".zshrc"):
        (home / name).write_text("echo from a startup file")
    (project / "src").mkdir()
    console = open_console()

    text = await console.text("echo ${BASH_VERSION:+bash}${ZSH_VERSION:+zsh} >/dev/tty; cd src; exit 2")

    assert console.shell.description == used
    assert text == f"{used}\n[exit 2]\n[The working folder is now {project}/src.]"
    assert await console.text("echo ==== app[dev]") == "==== app[dev]"


async def test_a_command_has_a_terminal_unless_pipes_were_asked_for(console, transport):
    text = await console.text("test -t 1 && echo terminal; (echo controlling >/dev/tty) 2>/dev/null; true")

    assert text == ("terminal\ncontrolling" if transport == "pty" else "[no output]")


async def test_pipes_are_used_when_the_system_has_no_pty_left(terminal, monkeypatch):
    def exhausted():
        raise OSError("out of pty devices")

    monkeypatch.setattr(os, "openpty", exhausted)

    assert await terminal.text("test -t 1 || echo piped") == "piped"


async def test_a_running_command_learns_of_a_resize(terminal):
    terminal.shell.resize(100, 30)
    command = "trap 'stty size </dev/tty; exit' WINCH; stty size </dev/tty; while :; do sleep 0.01; done"
    call = await terminal.begins(command, until="30 100")

    terminal.shell.resize(90, 20)

    assert (await call).text == "30 100\n20 90"


async def test_no_temporary_file_stays_even_if_a_command_empties_the_folder(terminal, monkeypatch, tmp_path):
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))

    assert await terminal.text(f"rm {folder}/*; echo cleaned") == "cleaned"
    assert await terminal.text("echo next") == "next"
    assert not list(folder.iterdir())
