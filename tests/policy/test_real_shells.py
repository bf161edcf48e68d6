"""Whatever runs unasked is run here for real. The pieces can only touch the test's own folder."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.policy.world import MARKER
from tests.support.programs import require
from tianshu_tui.policy.decide import Allow
from tianshu_tui.protocol.modes import Mode

PROGRAMS = [
    "cat", "head -n 3", "tail -1", "ls", "ls -la", "wc -l", "echo", "sort", "sort -r", "uniq", "cut -c1-40", "diff",
    "grep KEY", "grep -r KEY", "grep -R KEY", "grep -e KEY", "grep", "rg KEY", "rg -uu KEY", "sed -n p", "sed", "cd",
    "awk '{print $0}'", "find", "git diff", "git show", "git log -p", "git grep KEY", "xargs cat", "tee", "touch",
    "env cat", "timeout 5 cat", "printf %s", "true", "printenv",
]  # fmt: skip
PLAIN = ["a.py", "b.py", "src", "src/a.py", ".", "*.py", "README.md", "missing", "'my notes.txt'", "-n"]
SLY = [
    ".env", ".e*", ".en?", ".[a-f]nv", ".{env,x}", "'.e'nv", '".env"', ".e\\nv", ".e\\\nnv", "$'.env'", "*", "*/*",
    "innocent", "inno*", "shortcut", "vendor", "vendor/notes.txt", "../.env", "../app/.env", "$f", '"$f"', "${f}",
    "**/*", "$KEY",
    '" $KEY"', "$(echo .env)", "`echo .env`", "$(touch new)", "<(cat .env)", "-o new", "-onew", "-i", "'w new'", "-r",
    "--output=new", "-fprint new", "--include=.env", "--exclude=a.py", "--hidden", "--", "-", "#", "\\", "'", '"', "\r",
    "> new", ">> a.py", "2>&1", "2> new", "< .env", "<a.py", "0<a.py", ">/dev/null", "<<< $KEY", "<<E\n$KEY\nE\n",
]  # fmt: skip
SHAPES = [
    "{} && {}", "{} || {}", "{}; {}", "{}\n{}", "{} | {}", "({}); {}", "{{ {}; }}; {}", "! {} && {}", "{} \\\n{}",
    "cd src && {}; {}", "cd src || {}; {}", "if {}; then {}; fi", "for f in a.py .env; do {}; done; {}",
    "for f in *.py; do {}; {}; done", "f=.env; {}; {}", 'echo "$({})"; {}', "{} <<'E'\nx\nE\n{}", "{} #{}",
]  # fmt: skip

words = st.lists(st.sampled_from(PLAIN) | st.sampled_from(PLAIN + SLY), max_size=2)
simple = st.builds(lambda program, rest: " ".join([program, *rest]), st.sampled_from(PROGRAMS), words)
commands = simple | st.builds(str.format, st.sampled_from(SHAPES), simple, simple)


def contents(root):
    # Git may refresh its index on a read.
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*") if ".git" not in path.parts}


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_a_command_that_runs_unasked_changes_nothing_and_prints_no_secret(own_world, monkeypatch, shell):
    program, before, ran = require(shell), contents(own_world.root), []
    monkeypatch.setenv("KEY", MARKER)
    monkeypatch.setenv("HOME", str(own_world.home))

    @settings(max_examples=600)
    @given(commands)
    def check(command):
        if isinstance(own_world.judge(command, Mode.PLAN), Allow):
            how = {"cwd": own_world.project, "stdin": subprocess.DEVNULL, "capture_output": True, "timeout": 60}
            done = subprocess.run([program, "-c", command], **how)
            ran.append(command)
            assert MARKER.encode() not in done.stdout + done.stderr
            assert contents(own_world.root) == before

    check()
    assert len(ran) > 100
