import os
import plistlib
import signal
import subprocess
from xml.etree import ElementTree

import psutil
import pytest

from tests.support.programs import git, require
from tests.support.waiting import until
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.release.installation import stable_command
from tianshu_tui.worker import control
from tianshu_tui.worker.connection import saved_connection, token_name
from tianshu_tui.worker.connection_options import resolve_connection
from tianshu_tui.worker.service.launchd import Launchd
from tianshu_tui.worker.service.lifecycle import Service
from tianshu_tui.worker.service.systemd import Systemd
from tianshu_tui.worker.service.windows import TaskScheduler

ODD = """a "b" 'c' 100%h $HOME <&> \\ 天枢"""
KEYRING = """
import json, pathlib, keyring.backend
FILE = pathlib.Path(__file__).with_suffix(".json")
class Keyring(keyring.backend.KeyringBackend):
    priority = 1
    def get_password(self, service, name): return json.loads(FILE.read_text()) if FILE.exists() else None
    def set_password(self, service, name, secret): FILE.write_text(json.dumps(secret))
    def delete_password(self, service, name): FILE.unlink()
"""


@pytest.fixture
def own(home, monkeypatch):
    monkeypatch.setenv("TIANSHU_HOME", str(home / ODD))
    return home / ODD


@pytest.fixture
def connected(own, worker, url, new_token):
    worker("connect", "--url", url, "--name", "box", "--token-stdin", stdin=new_token())


def online(owner):
    return [each["name"] for each in owner.get("/api/workers").json() if each["online"]]


def test_a_service_is_connected_stopped_installed_and_removed(own, connected, worker, status, owner):
    assert online(owner) == ["box"]
    service = status()["service"]
    assert service["running"] and service["enabled"] and service["outlives_logout"]
    worker("stop")
    assert not control.is_running(own)
    assert "stopped, does not start by itself" in worker("status")
    assert "tianshu worker install" in worker("restart", code=1)
    worker("install")
    assert control.status(own).crashes == ()
    worker("uninstall")
    assert not control.is_running(own)
    assert not os.path.exists(service["definition"])
    assert saved_connection(own).name == "box"


def test_a_crash_is_survived_but_a_revoked_worker_stays_down(own, connected, worker, status, owner, managers):
    os.kill(control.status(own).pid, signal.SIGKILL)
    until(lambda: (live := control.status(own)) and live.crashes)
    owner.delete(f"/api/workers/{owner.get('/api/workers').json()[0]['id']}").raise_for_status()
    until(lambda: not (managers / "pid").exists())
    assert "revoked" in status()["service"]["problem"]
    assert "revoked" in worker("install", code=1)


def test_a_busy_worker_is_not_interrupted_and_takes_new_settings_once_idle(own, connected, worker, owner, project):
    (project / ".tianshu").mkdir()
    (project / ".tianshu/settings.toml").write_text('[scripts]\nsetup = "sleep 600"\n')
    git(project, "add", ".")
    git(project, "commit", "-qm", "Start")
    task = owner.post("/api/tasks", json={"repo": project.as_uri(), "prompt": "Go"}).json()["id"]
    pid = until(lambda: (live := control.status(own)).jobs and live.pid)
    for verb in ("install", "restart", "stop", "uninstall"):
        assert "busy with 1 job" in worker(verb, code=1)
    assert "once it is idle" in worker("connect", "--name", "renamed")
    assert task in worker("status")
    assert control.status(own).pid == pid
    owner.post(f"/api/tasks/{task}/cancel").raise_for_status()
    until(lambda: online(owner) == ["renamed"])
    owner.post("/api/tasks", json={"repo": project.as_uri(), "prompt": "Go"})
    until(lambda: control.status(own).jobs)
    worker("stop", "--force")
    assert not control.is_running(own)


def test_the_service_needs_no_keyring(own, worker, url, new_token, owner, tmp_path, monkeypatch):
    (tmp_path / "desktop.py").write_text(KEYRING)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "desktop.Keyring")
    worker("configure", "--name", "box", stdin=f'{{"url": "{url}", "token": "{new_token()}"}}')
    assert Credentials(own).place(token_name(url)) == "the OS keyring"
    worker("install")
    until(lambda: online(owner) == ["box"])
    assert not (tmp_path / "desktop.json").exists()


@pytest.mark.parametrize("kind", [Launchd, TaskScheduler])
def test_the_other_managers_are_driven_through_the_same_life(kind, home, url, new_token):
    resolve_connection(own := home / "a <&> b", {"url": url}, new_token()).save()
    service = Service(own, manager := kind(own, stable_command()))
    assert "log out" not in service.install(force=False)
    first = control.status(own).pid
    service.stop(force=False)
    assert not (manager.is_enabled() or control.is_running(own) or psutil.pid_exists(first))
    service.install(force=False)
    assert manager.is_enabled() and control.is_running(own)
    service.uninstall(force=False)
    assert not (manager.definition.exists() or control.is_running(own))


def test_systemd_accepts_the_unit(own, tmp_path):
    (manager := Systemd(own, [f"/opt/{ODD}/tianshu"])).enable()
    command = [require("systemd-analyze"), "--user", "verify", manager.definition]
    done = subprocess.run(command, env=os.environ | {"XDG_RUNTIME_DIR": str(tmp_path)}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert manager.label not in done.stderr


def test_paths_stay_text_and_each_home_has_its_own_service(own, home):
    (agent := Launchd(own, [ODD])).enable()
    assert plistlib.loads(agent.definition.read_bytes())["ProgramArguments"] == [ODD, "worker", "background", str(own)]
    (task := TaskScheduler(home / "a & %TEMP%", [r"C:\R&D tools\tianshu.exe"])).enable()
    program, arguments = ElementTree.parse(task.definition).find(".//{*}Exec")
    assert program.text == r'"C:\R&D tools\tianshu.exe"'
    assert arguments.text == f'worker background "{home}/a & *TEMP*"'
    assert agent.label != task.label
