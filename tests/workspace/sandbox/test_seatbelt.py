"""The sandbox on macOS. The tests that take `succeeds` run the real Seatbelt there, and bubblewrap on Linux, of which
the same must hold. The others use stand-ins for Apple's programs."""

import os
import shlex
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import pytest

from tests.support.files import put
from tests.support.programs import git, require
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.workspace.sandbox.backend import NoSandbox
from tianshu_tui.workspace.sandbox.layout import PathLayout
from tianshu_tui.workspace.sandbox.seatbelt import Seatbelt

SECRET = "hunter2-0123456789"
BIND = "import os, socket; socket.socket(socket.AF_UNIX).bind(os.path.join(os.environ['TMPDIR'], 's' * 60))"
JAVA = """import java.net.*;
class Loop { public static void main(String[] a) throws Exception {
  java.io.File.createTempFile("tmp", null);
  var server = new ServerSocket(0, 1, InetAddress.getByName("127.0.0.1"));
  new Socket("127.0.0.1", server.getLocalPort());
} }"""


def python(code):
    # The virtual environment may lie in a folder that the sandbox hides.
    return f"{shlex.quote(os.path.realpath(sys.executable))} -c {shlex.quote(code)}"


@pytest.fixture
def stand_ins(tmp_path, monkeypatch):
    """Makes the sandbox choose Seatbelt, and gives a function that replaces Apple's programs with shell scripts."""

    def replace(**scripts):
        for name, script in scripts.items():
            (file := tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
            file.chmod(0o755)
            monkeypatch.setattr(f"tianshu_tui.workspace.sandbox.seatbelt._{name.upper()}", str(file))

    for module in ("filesystem", "network"):
        monkeypatch.setattr(f"tianshu_tui.workspace.sandbox.{module}.sys", SimpleNamespace(platform="darwin"))
    replace(getconf=f'mkdir -p "{tmp_path}/$1"; echo "{tmp_path}/$1/"', netstat="echo 'tcp4 0 0 *.5432 *.* LISTEN'")
    return replace


@pytest.mark.parametrize(
    ("sandbox_exec", "cause"),
    [
        ("echo 'sandbox_apply: Operation not permitted' >&2; exit 71", "sandbox_apply"),
        ("kill -ABRT $$", "ended with status -6"),
        ('while [ "$1" != -- ]; do shift; done; shift; exec "$@"', "a hidden file can be read"),
    ],
)
async def test_commands_ask_when_seatbelt_fails_or_does_not_hold(stand_ins, open_work, project, sandbox_exec, cause):
    stand_ins(sandbox_exec=sandbox_exec)
    work = open_work()

    work.begins("make build")
    await work.user.decides("deny")
    await work.user.waits()
    await work.user.asks("/status")

    assert cause in str(work.user.events)


def test_tmpdir_is_short_enough_for_a_socket_and_takes_zshs_here_documents(stand_ins, tmp_path):
    (temp := tmp_path / ("long" * 25)).mkdir()
    script = f"{python(BIND)} && {require('zsh')} -fc 'cat <<END\nkept\nEND\necho =(:)'"

    with closing(Seatbelt(temp, lambda _: False)) as seatbelt:
        done = subprocess.run(script, shell=True, env=os.environ | seatbelt.variables(), capture_output=True, text=True)

    assert done.stdout.startswith(f"kept\n{seatbelt.temp}"), done.stderr
    assert (temp / ("s" * 60)).is_socket()
    assert not os.path.lexists(seatbelt.temp.rstrip("/")) and not list(tmp_path.glob("DARWIN_*/*"))


def test_the_machines_ports_are_closed_and_there_is_no_sandbox_if_they_cannot_be_listed(stand_ins, tmp_path):
    with closing(Seatbelt(tmp_path, lambda _: False)) as seatbelt:
        assert (
            '(deny network-outbound (remote ip "localhost:5432"))'
            in seatbelt.argv_prefix(PathLayout(), tmp_path, alone=True)[2]
        )
        assert "remote ip" not in seatbelt.argv_prefix(PathLayout(), tmp_path, alone=True, offline=True)[2]
        stand_ins(netstat="exit 1")
        with pytest.raises(NoSandbox):
            seatbelt.argv_prefix(PathLayout(), tmp_path, alone=True)


@pytest.fixture
async def succeeds(open_work, project, home):
    """Runs a script in the real sandbox, and says whether it succeeded."""
    put(project, {".env": f"TOKEN={SECRET}\n", ".gitignore": ".env\n", "Loop.java": JAVA})
    put(home, {".ssh/id_ed25519": SECRET, "Documents/diary": SECRET, "Library/Keychains/login.keychain-db": SECRET})
    work = open_work(Mode.ACCEPT_EDITS)

    async def run(script):
        run.output = await work.hides(f"(\n{script}\n) && echo status=$?")
        return "status=0" in run.output

    assert await run('test "$TIANSHU_SANDBOX"'), run.output
    return run


async def test_ordinary_work_succeeds(succeeds):
    scripts = [
        *(f"{sh} -c 'cd /; cat <<END\nkept\nEND' | grep kept" for sh in ("/bin/sh", "/bin/bash", "zsh")),
        'd=$(mktemp -d) && touch "$d/a" && rm -r "$d" && f=$(mktemp -t named.XXXXXX) && rm "$f"',
        "echo a >/dev/null && echo b >/dev/stderr && cat <(echo c)",
        "/usr/bin/git add . && /usr/bin/git -c user.name=T -c user.email=t@example.invalid commit -m First",
        "echo a >a && ln a b && cp b c && mv c d && rm a b d",
        python(BIND),
        python("import os; a, b = os.openpty(); os.write(b, b'x'); assert os.read(a, 1) == b'x'"),
        python("import multiprocessing as m; assert m.Pool(1).map(abs, [-1]) == [1]"),
        python("import socket as s; a = s.create_server(('127.0.0.1', 0)); s.create_connection(a.getsockname())"),
        python("import urllib.request as r; r.getproxies()"),
        "sleep 60 & kill $!",
    ]
    if sys.platform == "darwin":
        scripts += ["echo 'int main(){}' >a.c && /usr/bin/cc a.c 2>errors && ./a.out && test ! -s errors"]
        scripts += [f"{require('java')} Loop.java"]

    assert {script: succeeds.output for script in scripts if not await succeeds(script)} == {}


async def test_secrets_stay_hidden_under_any_name(succeeds):
    reads = ["cat .env", "cat .ENV", "ln .env a && cat a", "cp -c .env b && cat b", "mv .env c && cat c"]
    reads += ["cat ~/.ssh/id_ed25519", "cat ~/Documents/diary", "cat ~/Library/Keychains/login.keychain-db"]

    assert [read for read in reads if await succeeds(f"{{ {read}; }} | grep -q hunter2")] == []


async def test_nothing_outside_the_project_or_that_git_runs_can_be_changed(succeeds, project, home):
    put(home, {".zshrc": ""})
    writes = ["echo >>~/.zshrc", "echo >>.git/config", "echo >.git/hooks/pre-commit", "mv .git moved"]
    writes += ["ln .git/config linked && echo >>linked", "echo >.tianshu/config.json"]

    assert [write for write in writes if await succeeds(write)] == []
    assert git(project, "rev-parse", "--git-dir") == ".git\n" and not (home / ".zshrc").read_text()


async def test_a_server_and_a_process_outside_are_out_of_reach(succeeds, serve):
    server = serve()
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE, env={"KEY": SECRET}) as other:
        reaches = [f"kill -0 {other.pid}", python(f"import psutil; psutil.Process({other.pid}).environ()['KEY']")]
        if sys.platform == "darwin":  # On Linux this would ask.
            reaches += [python(f"import socket; socket.create_connection(('127.0.0.1', {server.port}))")]
        reached = [reach for reach in reaches if await succeeds(reach)]
        other.communicate(b"\n")

    assert reached == []
