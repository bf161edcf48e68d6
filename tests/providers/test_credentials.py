import os
import stat
from concurrent.futures import ThreadPoolExecutor

import keyring
import pytest
from keyring.backends import fail, null

from tests.support.keyrings import MemoryKeyring
from tianshu_tui.config import credentials as credentials_module
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.protocol.errors import TianshuError


@pytest.fixture
def use(monkeypatch):
    def use_backend(backend):
        monkeypatch.setattr(keyring.core, "_keyring_backend", backend)
        return backend

    return use_backend


@pytest.fixture
def locks(monkeypatch):
    locked = []

    def lock(backend):
        monkeypatch.setattr(credentials_module, "KEYRING_SECONDS", 0.05)
        backend.unlocked.clear()
        locked.append(backend)

    yield lock
    for backend in locked:
        backend.unlocked.set()


def files_holding(home, secret):
    return [path for path in home.rglob("*") if path.is_file() and secret in path.read_text()]


@pytest.mark.parametrize("backend", [fail.Keyring, null.Keyring])
def test_without_a_working_keyring_a_key_goes_to_a_private_file(credentials, use, backend):
    use(backend())
    umask = os.umask(0o022)
    try:
        where = credentials.set("deepseek", "sk-one")
    finally:
        os.umask(umask)

    assert where == str(credentials.file) and stat.S_IMODE(credentials.file.stat().st_mode) == 0o600
    assert credentials.get("deepseek") == "sk-one" and credentials.get("glm") is None


def test_a_key_moves_from_the_file_to_the_keyring_once_there_is_one(credentials, use, home):
    use(fail.Keyring())
    assert credentials.set("deepseek", "sk-old") == credentials.place("deepseek") == str(credentials.file)
    use(MemoryKeyring())

    assert credentials.set("deepseek", "sk-new") == credentials.place("deepseek") == "the OS keyring"
    assert credentials.has("deepseek") and credentials.get("deepseek") == "sk-new"
    assert not files_holding(home, "sk-") and Credentials(home / "other").get("deepseek") is None


def test_a_keyring_that_hangs_is_reported_and_the_key_can_be_stored_again(credentials, use, locks):
    backend = use(MemoryKeyring())
    credentials.set("deepseek", "sk-old")
    locks(backend)

    assert credentials.has("deepseek") and credentials.get("glm") is None
    with pytest.raises(TianshuError, match=r"locked.*set-key deepseek"):
        credentials.get("deepseek")
    assert credentials.set("deepseek", "sk-new") == str(credentials.file)
    assert credentials.get("deepseek") == "sk-new"


def test_keys_that_are_stored_at_once_are_all_kept(credentials, use):
    use(fail.Keyring())
    names = [f"provider{number}" for number in range(6)]

    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(credentials.set, names, names))

    assert [credentials.get(name) for name in names] == names


@pytest.mark.parametrize("content", ['{"secrets": ["sk-one"]}', '{"secrets": {"a": "sk-one"'])
def test_a_mangled_file_is_named_and_left_alone(credentials, use, content):
    use(fail.Keyring())
    credentials.file.parent.mkdir(exist_ok=True)
    credentials.file.write_text(content)

    with pytest.raises(TianshuError, match=r"credentials\.json") as caught:
        credentials.set("deepseek", "sk-two")

    assert "sk-" not in str(caught.value) and credentials.file.read_text() == content
