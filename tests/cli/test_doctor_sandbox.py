"""`doctor` on machines that forbid the sandbox. Their settings are files in a scratch folder, and root's programs are
stand-ins, so nothing here changes this machine."""

import re
import subprocess

import pytest
from click.testing import CliRunner

from tests.support.files import put
from tests.support.programs import require
from tianshu_tui.cli.doctor import command

RESTRICTED = {"proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1\n"}
REFUSAL = "bwrap: setting up uid map: Permission denied"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """bwrap is refused until a profile has been loaded. The file `ran` lists what was run with sudo."""
    root = tmp_path.resolve() / "machine"
    scripts = {
        "bwrap": f'[ -s {root}/loaded ] && exec {require("bwrap")} "$@"; echo "{REFUSAL}" >&2; exit 1',
        "sudo": f'echo "$*" >>{root}/ran; exec "$@"',
        "apparmor_parser": f'{require("cp")} "$2" {root}/loaded',
        "apt-get": f'[ "$1" = update ] || {require("mv")} {root}/packed {root}/bin/bwrap',
        "rg": "echo ripgrep 14.1.0",
    }
    put(root, {f"bin/{name}": f"#!/bin/sh\n{script}\n" for name, script in scripts.items()} | {"ran": ""})
    (root / "etc/apparmor.d").mkdir(parents=True)
    for name in scripts:
        (root / "bin" / name).chmod(0o755)
    for name in ("git", "tee", "nsenter", "env"):
        (root / "bin" / name).symlink_to(require(name))
    monkeypatch.setenv("PATH", str(root / "bin"))
    monkeypatch.setattr("os.geteuid", lambda: 1000)
    monkeypatch.setattr("tianshu_tui.workspace.sandbox.bubblewrap._SYSTEM_PATH", str(root / "bin"))
    monkeypatch.setattr("tianshu_tui.workspace.sandbox.remedies._ROOT", root)
    monkeypatch.setattr("tianshu_tui.doctor.packages._APT_LISTS", root / "lists")
    return root


def sandbox_row(*arguments):
    output = CliRunner().invoke(command, arguments, catch_exceptions=False).output
    return re.search(r"(?m)^sandbox +(\w+) +(.*)", output).groups()


def test_on_ubuntu_the_printed_command_is_all_that_is_needed(machine):
    put(machine, RESTRICTED)

    state, detail = sandbox_row()

    assert state == "problem" and REFUSAL in detail and not (machine / "ran").read_text()
    subprocess.run(["/bin/sh", "-c", re.search("`(.*)`", detail)[1]], check=True)
    assert f"{machine}/bin/bwrap flags=(unconfined) {{ userns, }}" in (machine / "loaded").read_text()
    assert sandbox_row()[0] == "ok"


def test_yes_takes_a_fresh_ubuntu_all_the_way_to_a_sandbox(machine):
    put(machine, RESTRICTED)
    (machine / "bin/bwrap").rename(machine / "packed")

    assert sandbox_row("--yes")[0] == "ok"

    profile = machine / "etc/apparmor.d/bwrap"
    expected = ["apt-get update", "apt-get install -y bubblewrap", f"tee {profile}", f"apparmor_parser -r {profile}"]
    assert (machine / "ran").read_text().splitlines() == expected


def test_a_profile_that_is_there_is_kept_and_a_fix_that_does_not_help_is_tried_once(machine):
    put(machine, RESTRICTED | {"etc/apparmor.d/bwrap-userns-restrict": ""})

    assert sandbox_row("--yes")[0] == "problem"

    assert (machine / "ran").read_text() == f"apparmor_parser -r {machine}/etc/apparmor.d/bwrap-userns-restrict\n"


@pytest.mark.parametrize(
    ("files", "advice"),
    [
        ({".dockerenv": ""}, "docker run .*seccomp=unconfined .*apparmor=unconfined .*systempaths=unconfined`[^`]*$"),
        ({".dockerenv": "", **RESTRICTED}, "host .*sysctl -w kernel.apparmor_restrict_unprivileged_userns=0"),
        ({"run/.containerenv": ""}, "podman run --security-opt unmask=ALL"),
        ({"proc/sys/user/max_user_namespaces": "0\n"}, r"echo user.max_user_namespaces=\d+ \| sudo tee .*sysctl -p"),
    ],
)
def test_what_holds_for_a_container_or_for_every_program_is_printed_and_never_run(machine, files, advice):
    put(machine, files)

    state, detail = sandbox_row("--yes")

    assert state == "problem" and re.search(advice, detail)
    assert not (machine / "ran").read_text()
