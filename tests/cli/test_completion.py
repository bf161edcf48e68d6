import os
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.conftest import TIANSHU
from tests.support.programs import require
from tianshu_tui.cli.subcommands import SUBCOMMANDS

# Zsh completes only inside its line editor, so the two built-ins that take the candidates print them instead.
PRESS_TAB = {
    "bash": 'eval "$(_TIANSHU_COMPLETE=bash_source tianshu)"; COMP_WORDS=({words}); COMP_CWORD={last};'
    ' _tianshu_completion tianshu; printf "%s\\n" "${{COMPREPLY[@]}}"',
    "zsh": "compdef() {{ }}; compadd() {{ print -l -- $completions }};"
    " _describe() {{ print -l -- ${{completions_with_descriptions%%:*}} }};"
    ' eval "$(_TIANSHU_COMPLETE=zsh_source tianshu)"; words=({words}); CURRENT=$#words; _tianshu_completion',
    "fish": "_TIANSHU_COMPLETE=fish_source tianshu | source; complete -C {line} | cut -f1",
}


@pytest.mark.parametrize("shell", PRESS_TAB)
@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("tianshu ", list(SUBCOMMANDS)),
        ("tianshu --plan --outp", ["--output-format", "--output-schema"]),
        ("tianshu config set-approval acc", ["acceptEdits"]),
        ("tianshu config setup deep", ["deepseek"]),
    ],
)
def test_tab_offers_subcommands_flags_and_values(shell, line, offered, monkeypatch):
    require(shell)
    monkeypatch.setenv("PATH", f"{Path(TIANSHU).parent}{os.pathsep}{os.environ['PATH']}")
    words = line.split(" ")
    script = PRESS_TAB[shell].format(words=shlex.join(words), last=len(words) - 1, line=shlex.quote(line))

    done = subprocess.run([shell, "-c", script], capture_output=True, text=True)

    assert sorted(done.stdout.split()) == sorted(offered), done.stderr


def test_an_unknown_shell_is_told_the_known_ones(tianshu, monkeypatch):
    monkeypatch.setenv("_TIANSHU_COMPLETE", "tcsh_source")

    done = tianshu()

    assert done.returncode == 1
    assert "bash_source" in done.stderr
