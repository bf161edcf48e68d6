import json
import os
import shutil
import signal
import subprocess
import sysconfig
import tempfile
import threading
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.files import put
from tests.support.model import ScriptedModel, say
from tests.support.programs import git
from tests.support.released import Release
from tests.support.server import Postgres
from tests.support.user import User
from tianshu_tui.config.jsonfile import merged, read_json
from tianshu_tui.protocol.modes import Mode

_EXAMPLES = 60 * int(os.environ.get("FUZZ", 1))
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=_EXAMPLES,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

TIANSHU = str(Path(sysconfig.get_path("scripts"), "tianshu.exe" if os.name == "nt" else "tianshu"))
# Windows cannot open a socket or find a program without these.
_KEPT = {"PYTEST_CURRENT_TEST", "SYSTEMROOT", "SYSTEMDRIVE", "COMSPEC", "PATHEXT"}
_PROGRAMS = [shutil.which(name) for name in ("git", "rg", "bash")]
PATH = os.pathsep.join(dict.fromkeys([*(str(Path(p).parent) for p in _PROGRAMS if p), "/usr/bin", "/bin"]))


def pytest_collection_modifyitems(items):
    """Those that ask for more time begin first, so that no core is left to finish one alone."""
    items.sort(key=lambda item: not item.get_closest_marker("timeout"))


@pytest.fixture(autouse=True, scope="session")
def heeded_signals():
    """A suite that is started with `&` or nohup ignores these, and so would every process that it starts."""
    for name in ("SIGINT", "SIGQUIT", "SIGHUP"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)


@pytest.fixture(scope="session")
def temp_folder():
    """For what language servers and killed programs leave. A path under `tmp_path` is too long for a socket."""
    with tempfile.TemporaryDirectory(dir="/tmp" if os.name == "posix" else None) as folder:
        yield folder


@pytest.fixture(autouse=True)
def home(tmp_path, temp_folder, monkeypatch):
    """Every test runs in a bare environment, with a home folder of its own."""
    folder = tmp_path.resolve() / "home"
    folder.mkdir()
    for name in list(os.environ):
        if name not in _KEPT:
            monkeypatch.delenv(name)
    environment = {
        "HOME": str(folder),
        "PATH": PATH,
        "TMPDIR": temp_folder,
        "SHELL": "/bin/bash",
        "LANG": "C.UTF-8",
        "TERM": "xterm-256color",
        "HF_HUB_OFFLINE": "1",
        "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring",
    }
    if os.name == "nt":
        environment |= {"USERPROFILE": str(folder), "TEMP": temp_folder, "TMP": temp_folder}
        del environment["SHELL"]
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    return folder


@pytest.fixture(autouse=True)
def no_distrusted_folders(monkeypatch):
    """Tianshu distrusts a project's programs until the process exits. A test that runs a command in this process makes
    the checkout a project, and later tests need the Python and the language servers that are in it."""
    monkeypatch.setattr("tianshu_tui.config.programs._writable", frozenset())


@pytest.fixture
def project(tmp_path):
    folder = tmp_path.resolve() / "project"
    folder.mkdir()
    git(folder, "init", "-q", "-b", "main")
    return folder


@pytest.fixture
def configure(home):
    """Merges settings into the user's config."""

    def merge(**overrides):
        path = home / ".tianshu/config.json"
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(merged(read_json(path), overrides)))

    return merge


@pytest.fixture
def model(configure, monkeypatch):
    """The scripted model, configured as the default provider `scripted`."""
    server = ScriptedModel()
    coder = {"id": "coder", "contextWindow": 128_000, "price": {"input": 1.0, "cached": 0.02, "output": 2.0}}
    endpoint = {"baseUrl": server.url, "protocol": "openai", "apiKeyEnv": "SCRIPTED_KEY", "models": [coder]}
    configure(provider={"default": "scripted", "providers": {"scripted": endpoint}})
    monkeypatch.setenv("SCRIPTED_KEY", "sk-scripted-0123456789abcdef")
    yield server
    server.close()


@pytest.fixture
async def start(project):
    """Starts an engine in the project and returns its user. Keywords are those of `Options`."""
    from tianshu_tui.engine.local import LocalEngine
    from tianshu_tui.engine.options import Options

    users = []

    def start_engine(mode=Mode.BYPASS, **options):
        users.append(User(LocalEngine(Options(**{"folder": project, "mode": mode, **options}))))
        return users[-1]

    yield start_engine
    for user in users:
        await user.quits()


@pytest.fixture
def lay_out(project):
    """Writes files into the project, from a dict of paths and their text or bytes."""
    return lambda files, folder=project: put(folder, files)


@pytest.fixture
def turn(model):
    """A whole turn in which the model takes these steps. Gives the text of its last request."""

    async def take(user, prompt="Go on", *steps):
        model.will(*steps, say("Done."))
        await user.asks(prompt)
        return model.requests[-1].prompt

    return take


@pytest.fixture
def never():
    """Holds a reply until the test is over."""
    yield (event := threading.Event())
    event.set()


@pytest.fixture
def tianshu(project):
    """Runs the real command in the project, with no terminal."""

    def run(*arguments, stdin="", **how):
        how = {"cwd": project, "timeout": 120, "encoding": "utf-8", **how}
        return subprocess.run([TIANSHU, *arguments], input=stdin, capture_output=True, text=True, **how)

    return run


@pytest.fixture(scope="session")
def postgres():
    """`postgres.new_database()` gives the URL of an empty database."""
    cluster = Postgres()
    yield cluster
    cluster.close()


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    return Release(tmp_path_factory.mktemp("released"))


@pytest.fixture
def no_sandbox(monkeypatch, home):
    """A machine without bubblewrap, for engines in this process."""
    monkeypatch.setattr("tianshu_tui.workspace.sandbox.bubblewrap._SYSTEM_PATH", str(home))
