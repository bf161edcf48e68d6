import asyncio
import subprocess

from tests.support.waiting import soon, until
from tests.support.workers import Owner
from tianshu_tui.release.installation import Installation
from tianshu_tui.worker import control, updates


def test_an_outdated_worker_goes_back_from_a_release_that_crashes_and_on_to_one_that_works(
    machine, release, server, home
):
    owner = Owner(server, server.add_user("ada"))
    outdated = {
        "tianshu_tui/protocol/workers.py": "PROTOCOL = 0",
        "tianshu_tui/worker/updates.py": "CHECK_SECONDS = 0.2",
    }
    release("1.0", whole=True, appended=outdated)
    done = machine.installs(
        TIANSHU_WORKER_TOKEN=owner.worker_token(), TIANSHU_WORKER_NAME="-box", TIANSHU_NO_SERVICE="1"
    )
    assert done.returncode == 0, done.stderr

    def listed():
        return [(each["name"], each["version"], each["online"]) for each in owner.http.get("/api/workers").json()]

    def runs_itself():
        """And no longer has the new version on trial."""
        return (live := control.status(home / ".tianshu")) and (live.pid, live.version) == (worker.pid, "1.2")

    with subprocess.Popen([machine.command, "worker", "run"], cwd=home) as worker:
        try:
            until(lambda: "HTTP 426" in machine.tianshu("worker", "logs").stdout, "the refusal")
            crash = (
                f"del Daemon._apply_orders; os.symlink(os.readlink({str(machine.command)!r}), 'current-at-the-trial')"
            )
            release("1.1", whole=True, appended={"tianshu_tui/worker/daemon.py": crash})
            until(lambda: "1.0 stays" in machine.tianshu("worker", "logs").stdout, "the way back")
            assert "_apply_orders" in machine.tianshu("worker", "logs").stdout
            assert (home / "current-at-the-trial").resolve() == machine.command.resolve()  # What a reboot would start.
            until(lambda: machine.version == "1.0" and control.status(home / ".tianshu"), "the old version")
            release("1.2", whole=True)
            until(lambda: listed() == [("-box", "1.2", True)] and runs_itself(), "the new version")
        finally:
            worker.terminate()

    assert (worker.returncode, machine.version) == (0, "1.2")


def test_the_token_reaches_connect_on_its_input_and_no_other_way(machine, release, home):
    tell = "open('told', 'w').write(repr((sys.argv[2:], sys.stdin.read(), 'tsw_1' in str(os.environ))))"
    release("1.0", appended={"tianshu_tui/cli/__init__.py": f"if 'worker' in sys.argv: {tell}; sys.exit(1)"})

    done = machine.installs(TIANSHU_WORKER_TOKEN=" tsw_1\n")

    assert (home / "told").read_text() == repr((["connect", f"--url={machine.url}", "--token-stdin"], "tsw_1", False))
    assert (done.returncode, machine.version) == (1, "1.0")


async def test_a_worker_waits_until_it_is_idle_and_tries_a_bad_release_once(release, server, home, monkeypatch):
    (command := home / "tianshu").write_text("#!/bin/sh\necho >>tries\nexit 1\n")
    command.chmod(0o755)
    (tries := home / "tries").touch()
    looks, idle_answers, fetch = [], [], updates.fetch
    monkeypatch.setattr(updates, "fetch", lambda *words: looks.append(1) or fetch(*words))
    monkeypatch.setattr(updates, "CHECK_SECONDS", 0.01)
    monkeypatch.setattr(updates, "IDLE_CHECK_SECONDS", 0.01)
    release("1.1")

    def is_idle():
        idle_answers.append(tries.read_text())
        return len(idle_answers) >= 5

    own = Installation(home / "versions/1.0", command, "1.0", server.url, "", None)
    keeping = asyncio.create_task(updates.AutoUpdater(own).until_restart_is_due(is_idle))

    await soon(lambda: len(looks) > 10)
    assert (idle_answers, tries.read_text()) == ([""] * 5, "\n")

    release("1.2")
    await soon(lambda: tries.read_text() == "\n\n")
    assert keeping.cancel()
    await asyncio.wait([keeping])
