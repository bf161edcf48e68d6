import os
import resource
import signal
import subprocess

from sqlalchemy import delete, update

from tests.support.waiting import until
from tianshu_tui.release.manifest import sign_manifest, signing_key
from tianshu_tui.server.schema import releases

_WAIT_THEN_IMPORT = "print(flush=True); input(); import tianshu_tui.cli.update; print(tianshu_tui.__version__)"


def test_an_update_leaves_a_running_process_its_version_until_it_ends(installed, release):
    assert "1.0 is up to date" in installed.tianshu("update").stdout
    python = installed.folders[0] / "bin/python"
    with subprocess.Popen([python, "-I", "-c", _WAIT_THEN_IMPORT], stdin=-1, stdout=-1, text=True) as old:
        old.stdout.readline()
        release("1.1")
        assert "1.1 is available" in installed.tianshu("update", "--check").stdout
        assert installed.kept == ["1.0"]

        assert "from 1.0 to 1.1" in installed.tianshu("update").stdout
        assert "1.1 is up to date" in installed.tianshu("update").stdout

        assert (installed.version, installed.kept) == ("1.1", ["1.0", "1.1"])
        assert old.communicate("\n")[0] == "1.0\n"

    installed.tianshu("update")
    assert installed.kept == ["1.1"]


def test_a_tampered_release_or_a_downgrade_is_refused(installed, release, server, wheel):
    key, stranger = signing_key(server.home / "release-key.pem"), signing_key(server.home / "stranger.pem")
    good, older = wheel("1.1").read_bytes(), wheel("0.9").read_bytes()
    evil = wheel("1.1", appended={"tianshu_tui/__init__.py": "print('evil')"}).read_bytes()
    manifest = release("1.1")
    unsigned = {name: value for name, value in manifest.items() if name != "signature"}
    cases = [
        (manifest, evil, "SHA-256"),
        (manifest, good[:-100], "SHA-256"),
        ({**sign_manifest(evil, "1.1", key), "signature": manifest["signature"]}, evil, "signature"),
        (sign_manifest(evil, "1.1", stranger), evil, "signature"),
        ({**manifest, "signature": manifest["signature"][::-1]}, good, "signature"),
        (unsigned, good, "signature"),
        (sign_manifest(older, "1.1", key), older, "holds version 0.9"),
        (sign_manifest(older, "0.9", key), older, "downgrade"),
    ]

    for offered, data, why in cases:
        change = update(releases).where(releases.c.version == "1.1").values(manifest=offered, wheel=data)
        server.database.transact(lambda db, change=change: db.execute(change))
        done = installed.tianshu("update")
        assert (done.returncode, why in done.stderr, installed.kept) == (1, True, ["1.0"]), done.stderr

    server.database.transact(lambda db: db.execute(delete(releases)))
    assert "admin release" in installed.tianshu("update").stderr
    assert installed.version == "1.0"


def test_a_full_disk_a_broken_release_and_a_kill_each_leave_the_old_version_working(installed, release, home):
    release("1.1", appended={"tianshu_tui/cli/update.py": "raise SystemExit('cannot update')"})

    done = installed.tianshu("update", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)))
    assert "have room" in done.stderr
    assert "cannot update" in installed.tianshu("update").stderr
    assert (installed.version, installed.kept) == ("1.0", ["1.0"])

    release("1.2")
    with subprocess.Popen([installed.command, "update"], cwd=home, start_new_session=True) as doomed:
        until(lambda: (installed.folders[-1] / "pyvenv.cfg").exists() and "1.2" in installed.kept)
        os.killpg(doomed.pid, signal.SIGKILL)
    assert installed.version == "1.0"

    assert "from 1.0 to 1.2" in installed.tianshu("update").stdout
    assert installed.kept == ["1.0", "1.2"]


def test_a_source_checkout_is_left_to_git(tianshu):
    done = tianshu("update")

    assert (done.returncode, "`git pull`" in done.stderr) == (1, True)


def test_a_package_managers_installation_is_left_to_it(machine, wheel, home):
    assert machine.runs("uv", "tool", "install", "--python", "python3", wheel("1.0")).returncode == 0
    assert "`uv tool upgrade" in machine.tianshu("update").stderr

    receipt = next(home.glob(".local/share/uv/tools/*/uv-receipt.toml"))
    receipt = receipt.rename(receipt.with_name("pipx_metadata.json"))
    assert "`pipx reinstall" in machine.tianshu("update").stderr

    receipt.unlink()
    assert "`uv pip install --python" in (done := machine.tianshu("update", "--check")).stderr
    assert done.returncode == 1
