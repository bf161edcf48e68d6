"""Real wheels, a real server and real installations, whose dependencies come from the machine's package index."""

import os
import re
import subprocess
import zipfile
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support.programs import require
from tests.support.server import Server

ROOT = Path(__file__).parents[2]
UV = find_uv_bin()
# Read now, because each test's environment is bare.
INDEX = {
    "UV_SYSTEM_CERTS": "1",
    "UV_NO_CACHE": "0",
    "UV_CACHE_DIR": subprocess.check_output([UV, "cache", "dir"], text=True).strip(),
    **{name: value for name, value in os.environ.items() if re.fullmatch(r"(?i)UV_.*|SSL_CERT_.*|.*_proxy", name)},
}
# All that `update` imports. Compiling the rest would take most of a test's time.
_FOR_UPDATES = "click|cryptography|filelock|httpx|msgspec|packaging|pydantic|socksio"


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([UV, "build", "-q", "--wheel", "-o", folder], cwd=ROOT, env={**os.environ, **INDEX}, check=True)
    return next(folder.glob("*.whl"))


@pytest.fixture
def wheel(built, tmp_path):
    """This checkout's wheel under another version. `appended` maps files to lines for their ends."""

    def make(version, *, whole=False, appended=None):
        was = built.name.split("-")[1]
        file = tmp_path / built.name.replace(was, version)
        with zipfile.ZipFile(built) as old, zipfile.ZipFile(file, "w") as new:
            for name in old.namelist():
                data = old.read(name)
                if name == "tianshu_tui/__init__.py" or name.endswith(("/METADATA", "/RECORD")):
                    text = re.sub(rf'(?m)(^Version: |_tui-|__ = "){re.escape(was)}', rf"\g<1>{version}", data.decode())
                    data = (text if whole else re.sub(rf"Requires-Dist: (?!{_FOR_UPDATES}).*\n", "", text)).encode()
                new.writestr(name.replace(f"-{was}.", f"-{version}."), data + (appended or {}).get(name, "").encode())
        return file

    return make


@pytest.fixture
def server(tmp_path):
    (tmp_path / "server").mkdir()
    server = Server(tmp_path / "server")
    yield server
    server.kill()


@pytest.fixture
def release(server, wheel):
    from tianshu_tui.server.releases import publish

    def publish_version(version, key="release-key.pem", **how):
        return server.database.transact(publish, wheel(version, **how), server.home / key, new_key=True)

    return publish_version


class Machine:
    """A home folder without Tianshu, on a machine that has uv."""

    def __init__(self, home, server):
        self.url = server.url
        self.command = home / ".local/bin/tianshu"
        self._versions = home / ".local/share/tianshu/versions"

    def installs(self, **variables):
        line = f"{require('curl')} -fsS {self.url}/install.sh | /bin/sh"
        return self.runs("/bin/sh", "-c", line, env={**os.environ, **variables})

    def runs(self, *words, **how):
        return subprocess.run(words, capture_output=True, text=True, cwd=Path.home(), timeout=200, **how)

    def tianshu(self, *words, **how):
        return self.runs(self.command, *words, **how)

    @property
    def version(self):
        return self.tianshu("--version").stdout.removeprefix("tianshu ").strip()

    @property
    def folders(self):
        return sorted(self._versions.glob("*"))

    @property
    def kept(self):
        return [folder.name.rpartition("-")[0] for folder in self.folders]


@pytest.fixture
def machine(home, server, tmp_path, monkeypatch):
    (tools := tmp_path / "tools").mkdir()
    (tools / "uv").symlink_to(UV)
    for name, value in {**INDEX, "PATH": f"{tools}:{os.environ['PATH']}"}.items():
        monkeypatch.setenv(name, value)
    machine = Machine(home, server)
    machine.tools = tools
    return machine


@pytest.fixture
def installed(machine, release):
    """With version 1.0."""
    release("1.0")
    assert (done := machine.installs()).returncode == 0, done.stderr
    return machine
