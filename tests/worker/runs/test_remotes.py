"""Repositories behind a real sshd, and behind TLS."""

import getpass
import ipaddress
import os
import socket
import subprocess
import threading
from http.server import ThreadingHTTPServer
from pathlib import Path

import pytest
from cryptography import x509

from tests.support.certificates import self_signed
from tests.support.model import call, say
from tests.support.programs import git, require
from tests.support.server import free_port
from tests.support.waiting import until
from tests.worker.runs.test_repositories import GitHandler
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.worker import remote_clone
from tianshu_tui.worker.clone_cache import CloneCache


@pytest.fixture
def keys(tmp_path, home):
    """A folder of keys. ssh finds its own through the user database, so git is told of these."""
    require("ssh")
    (folder := tmp_path / "ssh").mkdir()
    for name in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
    command = f"ssh -F none -i {folder}/user -o IdentitiesOnly=yes -o UserKnownHostsFile={folder}/known_hosts"
    git(home, "config", "--file", home / ".gitconfig", "core.sshCommand", command)
    return folder


@pytest.fixture
def ssh_port(keys):
    sshd, port, log = require("sshd"), free_port(), keys / "log"
    if not os.getuid():
        Path("/run/sshd").mkdir(exist_ok=True)  # Its service would make it.
    settings = {"ListenAddress": f"127.0.0.1:{port}", "HostKey": keys / "host", "AuthorizedKeysFile": keys / "user.pub"}
    settings |= {"StrictModes": "no", "PidFile": "none", "PermitUserRC": "no", "SetEnv": f"HOME={keys}"}
    options = [f"-o{name}={value}" for name, value in settings.items()]
    with subprocess.Popen([sshd, "-D", "-f", os.devnull, "-E", log, *options]) as server:
        try:
            until(lambda: log.exists() and "listening" in log.read_text(), "sshd")
            yield port
        finally:
            server.terminate()


@pytest.fixture
def pushes(owner, origin, model):
    def check(url):
        model.will(call("write_file", path="one.txt", content="one\n"), say("Written."))
        task = owner.waits(owner.adds("Write", url))
        assert (task.error, task.pushed) == ("", True) and "one.txt" in origin.files(task.branch)

    return check


def test_an_ssh_remote_works_once_its_host_key_is_known(owner, origin, start_worker, keys, ssh_port, pushes):
    start_worker()
    url = f"ssh://{getpass.getuser()}@127.0.0.1:{ssh_port}{origin.path}"
    assert "host key is unknown" in owner.waits(owner.adds("Write", url)).error
    (keys / "known_hosts").write_text(f"[127.0.0.1]:{ssh_port} {(keys / 'host.pub').read_text()}")
    pushes(url)


async def test_a_silent_ssh_server_is_given_up(keys, home, monkeypatch):
    monkeypatch.setattr(remote_clone, "SSH_SECONDS", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(TianshuError, match="timed out"):
        await CloneCache(home).fetch_clone(f"ssh://127.0.0.1:{silent.getsockname()[1]}/app.git")


def test_an_https_remote_works_once_its_certificate_is_trusted(owner, origin, start_worker, home, tmp_path, pushes):
    context, certificate = self_signed(tmp_path, x509.IPAddress(ipaddress.ip_address("127.0.0.1")))
    start_worker()
    with ThreadingHTTPServer(("127.0.0.1", 0), GitHandler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.root, server.login, server.watch = str(origin.path.parent), "me:hunter2", lambda _: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"https://me:hunter2@127.0.0.1:{server.server_port}/app.git"
        try:
            error = owner.waits(owner.adds("Write", url)).error
            assert "certificate" in error and "hunter2" not in error
            git(home, "config", "--file", home / ".gitconfig", "http.sslCAInfo", certificate)
            pushes(url)
        finally:
            server.shutdown()
