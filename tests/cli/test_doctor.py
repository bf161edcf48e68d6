import re
import shutil

import pytest

from tests.support.programs import require


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """Leaves on PATH only git, and the stand-ins that it is given as shell scripts."""
    folder = tmp_path / "programs"
    folder.mkdir()
    (folder / "git").symlink_to(require("git"))
    monkeypatch.setenv("PATH", str(folder))

    def add(**scripts):
        for name, script in scripts.items():
            (file := folder / name.replace("_", "-")).unlink(missing_ok=True)
            file.write_text(f"#!/bin/sh\n{script}\n")
            file.chmod(0o755)

    add.folder = folder
    return add


def rows(done):
    assert done.stderr == ""
    return {
        name: (state, rest) for name, state, rest in re.findall(r"(?m)^(\w+) +(ok|missing|problem) +(.*)", done.stdout)
    }


def test_a_ready_machine_is_reported_without_calling_the_provider(model, tianshu):
    require("bwrap"), require("rg")

    found = rows(done := tianshu("doctor"))

    assert done.returncode == 0
    assert list(found) == [
        "git",
        "home",
        "PTY",
        "sandbox",
        "ripgrep",
        "keyring",
        "provider",
        "claude",
        "codex",
        "Tailscale",
    ]
    assert {found[name][0] for name in ("git", "home", "PTY", "sandbox", "ripgrep", "provider")} == {"ok"}
    assert not model.requests


def test_each_failure_comes_with_its_fix_and_only_git_fails_the_command(programs, tianshu):
    programs(
        claude="""[ "$1" = --version ] && echo 9.0.0 || echo '{"loggedIn": false}'""",
        tailscale="echo Logged out.; exit 1",
        git="echo git version 2.20.1",
    )

    found = rows(done := tianshu("doctor"))

    assert done.returncode == 0
    fixes = {"git": "newer git", "ripgrep": "Install ripgrep", "keyring": "unlock", "provider": "tianshu config"}
    fixes |= {"claude": "claude auth login", "codex": "npm install", "Tailscale": "tailscale up"}
    assert [name for name, fix in fixes.items() if found[name][0] == "ok" or fix not in found[name][1]] == []
    assert found["codex"][1].startswith("Only a worker's `--agent codex` needs it.")

    (programs.folder / "git").unlink()
    assert (done := tianshu("doctor")).returncode == 1
    assert "Install git" in rows(done)["git"][1]


def test_a_broken_config_and_a_program_that_hangs_spoil_only_their_own_rows(tianshu, home, request):
    sleep = shutil.which("sleep")
    request.getfixturevalue("programs")(tailscale=f"exec {sleep} 600")
    (home / ".tianshu").mkdir()
    (home / ".tianshu/config.json").write_text("{,}")

    found = rows(tianshu("doctor"))

    assert "config.json, line 1" in found["provider"][1]
    assert (found["git"][0], found["Tailscale"][0]) == ("ok", "problem")


def test_tools_are_installed_only_with_yes(tianshu, request):
    move = require("mv")
    programs = request.getfixturevalue("programs")
    here = programs.folder
    programs(
        packed="echo ripgrep 14.1.0",
        sudo='exec "$@"',
        apt_get=f'echo "$@" >{here}/asked; {move} {here}/packed {here}/rg',
    )

    assert "apt-get install -y ripgrep" in rows(tianshu("doctor"))["ripgrep"][1]
    assert not (here / "asked").exists()

    assert rows(tianshu("doctor", "--yes"))["ripgrep"] == ("ok", "14.1.0")
    assert "ripgrep" in (here / "asked").read_text().split()


@pytest.mark.parametrize("variable", ["TIANSHU_HOME", "TIANSHU_SESSION_DIR"])
def test_a_folder_that_cannot_be_written_is_named_with_the_variable_that_moves_it(
    programs, tianshu, tmp_path, monkeypatch, variable
):
    (blocked := tmp_path / "blocked").touch()  # Unlike a mode, a file in the way stops root too.
    monkeypatch.setenv(variable, str(blocked / "state"))

    state, detail = rows(tianshu("doctor"))["home"]

    assert state == "problem" and str(blocked) in detail and variable in detail


def test_a_provider_is_named_only_once_it_is_chosen(programs, tianshu, home):
    assert rows(tianshu("doctor"))["provider"][1].startswith("No provider is chosen yet. Run `tianshu config`")

    (home / ".tianshu").mkdir(exist_ok=True)
    (home / ".tianshu/config.json").write_text('{"provider": {"default": "deepseek"}}')
    advice = rows(tianshu("doctor"))["provider"][1]

    assert "no key for DeepSeek. Set DEEPSEEK_API_KEY to a valid key, or store a key" in advice
