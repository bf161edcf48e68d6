"""Each check tries the real thing where it can. None calls a provider."""

import asyncio
import os
import re
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tianshu_tui.base.values import Value
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.config.paths import Paths
from tianshu_tui.config.programs import find_program
from tianshu_tui.config.settings import load_config
from tianshu_tui.doctor.packages import advice
from tianshu_tui.policy.boundary import Boundary
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.providers.catalog import Catalog
from tianshu_tui.providers.connect import has_key
from tianshu_tui.providers.faults import key_advice
from tianshu_tui.remote.account import server_url, token_from_environment
from tianshu_tui.worker.agents.assignment import CliName
from tianshu_tui.worker.agents.discovery import examine
from tianshu_tui.worker.programs import attempt
from tianshu_tui.worker.tunables import read_tunables
from tianshu_tui.workspace.sandbox.backend import Unavailable

PROGRAM_SECONDS = 5
PATIENCE_SECONDS = 12
OLDEST_GIT = (2, 32)  # The first to heed GIT_CONFIG_GLOBAL, which keeps the user's settings out of checkpoints.

OK, MISSING, PROBLEM = "ok", "missing", "problem"


class Finding(Value):
    state: str
    detail: str  # With the fix, unless all is well.
    package: str = ""  # An optional tool that would mend it.


def check_all(paths: Paths) -> dict[str, Finding]:
    """All at once, in threads that are abandoned if they hang."""
    checks: dict[str, Callable[[], Finding]] = {
        "git": _git,
        "home": partial(_home, paths),
        "PTY": _pty,
        "sandbox": _sandbox,
        "ripgrep": _ripgrep,
        "keyring": partial(_keyring, paths),
        "provider": partial(_provider, paths),
        "claude": partial(_agent, "claude"),
        "codex": partial(_agent, "codex"),
        "Tailscale": _tailscale,
    }
    findings = dict.fromkeys(checks, Finding(PROBLEM, "The check did not finish. Run `tianshu doctor` again."))

    def run(name: str) -> None:
        try:
            findings[name] = checks[name]()
        except (TianshuError, OSError) as error:
            findings[name] = Finding(PROBLEM, str(error))

    threads = [threading.Thread(target=run, args=[name], daemon=True) for name in checks]
    deadline = time.monotonic() + PATIENCE_SECONDS
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(deadline - time.monotonic())
    return dict(findings)


def _git() -> Finding:
    if not (version := _version("git")):
        return Finding(MISSING, f"Tianshu needs a git that runs. {advice('git')}")
    if tuple(map(int, version.split("."))) < OLDEST_GIT:
        return Finding(PROBLEM, f"{version} is older than {OLDEST_GIT[0]}.{OLDEST_GIT[1]}. Install a newer git.")
    return Finding(OK, version)


def _home(paths: Paths) -> Finding:
    """A folder that is not there yet is tried where it would be made."""
    for folder, variable in ((paths.home, "TIANSHU_HOME"), (paths.sessions, "TIANSHU_SESSION_DIR")):
        nearest = next(filter(os.path.exists, (folder, *folder.parents)))
        try:
            tempfile.TemporaryFile(dir=nearest).close()
        except OSError as error:
            return Finding(PROBLEM, f"Cannot write in {nearest}: {error.strerror}. Mend that, or set {variable}.")
    return Finding(OK, f"{paths.home} can be written")


def _pty() -> Finding:
    if sys.platform == "win32":
        return Finding(MISSING, "Commands run on pipes. For a terminal, run Tianshu in WSL 2.")
    try:
        for end in os.openpty():
            os.close(end)
    except OSError as error:
        return Finding(PROBLEM, f"No terminal can be opened ({error.strerror}). Check that /dev/pts is mounted.")
    return Finding(OK, "Commands get a terminal")


def _sandbox() -> Finding:
    if sys.platform not in ("linux", "darwin"):
        return Finding(MISSING, "This system has none. On Windows, run Tianshu in WSL 2.")
    from tianshu_tui.workspace.sandbox.confinement import Confinement

    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder).resolve()
        (home / "project").mkdir()
        boundary = Boundary(project=home / "project", home=home)
        try:
            confinement = Confinement(boundary, lambda _: False)
            try:
                confinement.prove(boundary)
            finally:
                confinement.close()
        except Unavailable as problem:
            if problem.why == "install bubblewrap":
                return Finding(MISSING, f"Commands ask first without it. {advice('bubblewrap')}", "bubblewrap")
            return Finding(PROBLEM, str(problem))
    return Finding(OK, f"{confinement.backend.name} ran a command")


def _ripgrep() -> Finding:
    if version := _version("rg"):
        return Finding(OK, version)
    return Finding(MISSING, f"Searches are slower without it. {advice('ripgrep')}", "ripgrep")


def _keyring(paths: Paths) -> Finding:
    with tempfile.TemporaryDirectory() as folder:
        trial = Credentials(Path(folder))
        filed = trial.set("doctor", "trial") == str(trial.file)
        trial.delete("doctor")
    if filed:
        fix = "To use one, start or unlock a keyring such as GNOME Keyring."
        return Finding(MISSING, f"Keys go to {Credentials(paths.home).file}, which only you can read. {fix}")
    return Finding(OK, "It stored a secret and gave it back")


def _provider(paths: Paths) -> Finding:
    credentials = Credentials(paths.home)
    if url := server_url(credentials):
        if token_from_environment() or credentials.has(url):
            return Finding(OK, f"The server {url}; `tianshu status` tests the sign-in")
        return Finding(PROBLEM, f"You are not signed in to {url}. Run `tianshu login`.")
    model = Catalog(load_config(paths).settings.provider).resolve(None)
    if has_key(model.endpoint, credentials):
        return Finding(OK, f"{model.name}, {'with a key' if model.endpoint.needs_key else 'which needs no key'}")
    fix = f"{key_advice(model.endpoint)} `tianshu config` sets up another provider. A worker needs none."
    return Finding(MISSING, f"There is no key for {model.endpoint.label}. {fix}")


def _agent(name: CliName) -> Finding:
    try:
        cli = asyncio.run(asyncio.wait_for(examine(name, read_tunables({})), PATIENCE_SECONDS - 1))
    except TimeoutError:
        return Finding(PROBLEM, f"It does not answer. Run `{name}` to see why.")
    if cli.problem:
        return Finding(PROBLEM if cli.path else MISSING, f"Only a worker's `--agent {name}` needs it. {cli.problem}")
    if cli.signed_in is None:
        return Finding(PROBLEM, f"{cli.version} did not say whether it is signed in. Run `{name}` to see.")
    return Finding(OK, f"{cli.version}, signed in")


def _tailscale() -> Finding:
    if not find_program("tailscale"):
        return Finding(MISSING, "Only `worker connect --direct` needs it. Get it from tailscale.com/download.")
    if address := _output("tailscale", "status", "--peers=false").split()[:1]:
        return Finding(OK, f"Connected as {address[0]}")
    return Finding(PROBLEM, "It is not connected. Run `tailscale up`.")


def _version(name: str) -> str:
    found = re.search(r"\d{1,9}(\.\d{1,9})+", _output(name, "--version"))
    return found[0] if found else ""


def _output(name: str, *arguments: str) -> str:
    return attempt(name, *arguments, seconds=PROGRAM_SECONDS) or ""
