"""The checks of `tianshu doctor`. Each uses the real tool where it can, but none calls a provider."""

import asyncio
import os
import re
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from tianshu_tui.base.cancellation import with_timeout
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.config.paths import Paths
from tianshu_tui.config.programs import find_program
from tianshu_tui.config.settings import load_config
from tianshu_tui.doctor.packages import install_advice, install_steps
from tianshu_tui.policy.boundary import Boundary
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.findings import MISSING, OK, PROBLEM, Finding
from tianshu_tui.providers.catalog import Catalog
from tianshu_tui.providers.failures import key_advice
from tianshu_tui.providers.keys import has_key
from tianshu_tui.remote.account import server_url, token_from_environment
from tianshu_tui.worker.agents.cli_config import CliName
from tianshu_tui.worker.agents.discovery import inspect_cli
from tianshu_tui.worker.programs import try_program
from tianshu_tui.worker.tunables import read_tunables
from tianshu_tui.workspace.sandbox.backend import NoSandbox
from tianshu_tui.workspace.sandbox.filesystem import SandboxFiles
from tianshu_tui.workspace.sandbox.remedies import SetupStep

PROGRAM_TIMEOUT_SECONDS = 5
CHECK_TIMEOUT_SECONDS = 12
MIN_GIT_VERSION = (2, 32)  # The first with GIT_CONFIG_GLOBAL, which keeps the user's settings out of checkpoints.


class Diagnosis(Finding):
    steps: tuple[SetupStep, ...] = ()  # What `--yes` runs to fix it.


def check_all(paths: Paths) -> dict[str, Diagnosis]:
    """Runs the checks in parallel, in threads that are abandoned if they hang."""
    checks: dict[str, Callable[[], Diagnosis]] = {
        "git": _check_git,
        "home": partial(_check_home, paths),
        "PTY": _check_pty,
        "sandbox": _check_sandbox,
        "ripgrep": _check_ripgrep,
        "keyring": partial(_check_keyring, paths),
        "provider": partial(_check_provider, paths),
        "claude": partial(_check_agent, "claude"),
        "codex": partial(_check_agent, "codex"),
        "Tailscale": _check_tailscale,
    }
    results = dict.fromkeys(checks, Diagnosis(PROBLEM, "The check did not finish. Run `tianshu doctor` again."))

    def run(name: str) -> None:
        try:
            results[name] = checks[name]()
        except (TianshuError, OSError) as error:
            results[name] = Diagnosis(PROBLEM, str(error))

    threads = [threading.Thread(target=run, args=[name], daemon=True) for name in checks]
    deadline = time.monotonic() + CHECK_TIMEOUT_SECONDS
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(deadline - time.monotonic())
    return dict(results)


def _check_git() -> Diagnosis:
    if not (version := _version("git")):
        return Diagnosis(MISSING, f"Tianshu needs a git that runs. {install_advice('git')}")
    if tuple(map(int, version.split("."))) < MIN_GIT_VERSION:
        major, minor = MIN_GIT_VERSION
        return Diagnosis(PROBLEM, f"{version} is older than {major}.{minor}. Install a newer git.")
    return Diagnosis(OK, version)


def _check_home(paths: Paths) -> Diagnosis:
    """For a folder that does not exist yet, tests its nearest existing parent."""
    for folder, variable in ((paths.home, "TIANSHU_HOME"), (paths.sessions, "TIANSHU_SESSION_DIR")):
        nearest = next(filter(os.path.exists, (folder, *folder.parents)))
        try:
            tempfile.TemporaryFile(dir=nearest).close()
        except OSError as error:
            return Diagnosis(PROBLEM, f"Cannot write in {nearest}: {error.strerror}. Mend that, or set {variable}.")
    return Diagnosis(OK, f"{paths.home} can be written")


def _check_pty() -> Diagnosis:
    if sys.platform == "win32":
        return Diagnosis(MISSING, "Commands run on pipes. For a terminal, run Tianshu in WSL 2.")
    try:
        for end in os.openpty():
            os.close(end)
    except OSError as error:
        return Diagnosis(PROBLEM, f"No terminal can be opened ({error.strerror}). Check that /dev/pts is mounted.")
    return Diagnosis(OK, "Commands get a terminal")


def _check_sandbox() -> Diagnosis:
    if sys.platform not in ("linux", "darwin"):
        return Diagnosis(MISSING, "This system has none. On Windows, run Tianshu in WSL 2.")

    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder).resolve()
        (home / "project").mkdir()
        boundary = Boundary(project=home / "project", home=home)
        try:
            with closing(SandboxFiles(boundary, lambda _: False)) as confinement:
                confinement.self_test(boundary)
        except NoSandbox as problem:
            if (package := problem.why.removeprefix("install ")) != problem.why:
                advice = f"Commands ask first without {package}. {install_advice(package)}"
                return Diagnosis(MISSING, advice, install_steps(package))
            return Diagnosis(PROBLEM, str(problem), problem.steps)
    return Diagnosis(OK, f"{confinement.backend.name} passed its self-test")


def _check_ripgrep() -> Diagnosis:
    if version := _version("rg"):
        return Diagnosis(OK, version)
    return Diagnosis(MISSING, f"Searches are slower without it. {install_advice('ripgrep')}", install_steps("ripgrep"))


def _check_keyring(paths: Paths) -> Diagnosis:
    with tempfile.TemporaryDirectory() as folder:
        credentials = Credentials(Path(folder))
        used_file = credentials.set("doctor", "trial") == str(credentials.file)
        credentials.delete("doctor")
    if used_file:
        keyrings = {"darwin": "your login keychain", "win32": "Windows' Credential Manager"}
        fix = f"To use a keyring, start or unlock {keyrings.get(sys.platform, 'one such as GNOME Keyring')}."
        return Diagnosis(MISSING, f"Keys go to {Credentials(paths.home).file}, which only you can read. {fix}")
    return Diagnosis(OK, "It stored a secret and gave it back")


def _check_provider(paths: Paths) -> Diagnosis:
    credentials = Credentials(paths.home)
    if url := server_url(credentials):
        if token_from_environment() or credentials.has(url):
            return Diagnosis(OK, f"The server {url}; `tianshu status` tests the sign-in")
        return Diagnosis(PROBLEM, f"You are not signed in to {url}. Run `tianshu login`.")
    settings = load_config(paths).settings.provider
    model = Catalog(settings).resolve(None)
    if has_key(model.endpoint, credentials):
        return Diagnosis(OK, f"{model.name}, {'with a key' if model.endpoint.needs_key else 'which needs no key'}")
    if not settings.default:
        return Diagnosis(MISSING, "No provider is chosen yet. Run `tianshu config` to set one up. A worker needs none.")
    fix = f"{key_advice(model.endpoint)} `tianshu config` sets up another provider. A worker needs none."
    return Diagnosis(MISSING, f"There is no key for {model.endpoint.label}. {fix}")


def _check_agent(name: CliName) -> Diagnosis:
    try:
        cli = asyncio.run(with_timeout(inspect_cli(name, read_tunables({})), CHECK_TIMEOUT_SECONDS - 1))
    except TimeoutError:
        return Diagnosis(PROBLEM, f"It does not answer. Run `{name}` to see why.")
    if cli.problem:
        return Diagnosis(PROBLEM if cli.path else MISSING, f"Only a worker's `--agent {name}` needs it. {cli.problem}")
    if cli.signed_in is None:
        return Diagnosis(PROBLEM, f"{cli.version} did not say whether it is signed in. Run `{name}` to see.")
    return Diagnosis(OK, f"{cli.version}, signed in")


def _check_tailscale() -> Diagnosis:
    if not find_program("tailscale"):
        return Diagnosis(MISSING, "Only `worker connect --direct` needs it. Get it from tailscale.com/download.")
    if address := _output("tailscale", "status", "--peers=false").split()[:1]:
        return Diagnosis(OK, f"Connected as {address[0]}")
    return Diagnosis(PROBLEM, "It is not connected. Run `tailscale up`.")


def _version(name: str) -> str:
    found = re.search(r"\d{1,9}(\.\d{1,9})+", _output(name, "--version"))
    return found[0] if found else ""


def _output(name: str, *arguments: str) -> str:
    return try_program(name, *arguments, seconds=PROGRAM_TIMEOUT_SECONDS) or ""
