"""Works out why Linux keeps bubblewrap from making its namespaces, and what would let it."""

import os
import shlex
import sys
from pathlib import Path
from typing import NamedTuple

from tianshu_tui.workspace.sandbox.repositories import read_small

_ROOT = Path("/")
_APPARMOR_SWITCH = "kernel.apparmor_restrict_unprivileged_userns"
# These forbid user namespaces when they are 0. Each has a value that allows them.
_SWITCHES = {"kernel.unprivileged_userns_clone": 1, "user.max_user_namespaces": 15_000}
# Docker's seccomp profile forbids the namespaces, its AppArmor profile the mounts, and its masked paths a new /proc.
_DOCKER_OPTIONS = ("seccomp=unconfined", "apparmor=unconfined", "systempaths=unconfined")
_PODMAN_OPTIONS = ("unmask=ALL", "label=disable", "apparmor=unconfined")


class SetupStep(NamedTuple):
    """A command that sets the machine up."""

    argv: tuple[str, ...]
    stdin: str = ""

    def __str__(self) -> str:
        return (f"echo {shlex.quote(self.stdin)} | " if self.stdin else "") + shlex.join(self.argv)


class Remedy(NamedTuple):
    advice: str
    steps: tuple[SetupStep, ...] = ()  # What `doctor --yes` may run. It is never a change for every program.


def as_root(*argv: str, stdin: str = "") -> SetupStep:
    return SetupStep(("sudo", *argv) if sys.platform != "win32" and os.geteuid() else argv, stdin)


def spelled(steps: tuple[SetupStep, ...]) -> str:
    return " && ".join(map(str, steps))


def namespaces_remedy(bwrap: str) -> Remedy:
    closed = [f"{name}={value}" for name, value in _SWITCHES.items() if _setting(name) == "0"]
    is_restricted = _setting(_APPARMOR_SWITCH) == "1"
    if container := _container_advice():
        # A container that AppArmor does not confine falls under the host's restriction instead.
        closed += [f"{_APPARMOR_SWITCH}=0"] if is_restricted else []
        on_host = f" Its host also needs `sudo sysctl -w {' '.join(closed)}`, which holds for every program there."
        return Remedy(f"This container restricts user namespaces. {container}{on_host if closed else ''}")
    if closed:
        file = "/etc/sysctl.d/60-user-namespaces.conf"
        steps = (*(as_root("tee", "-a", file, stdin=each) for each in closed), as_root("sysctl", "-p", file))
        return Remedy(f"User namespaces are off. To turn them on for every program, run `{spelled(steps)}`.")
    if is_restricted:
        return _apparmor_remedy(os.path.realpath(bwrap))
    return Remedy("It needs unprivileged user namespaces, and the right to mount in them.")


def _container_advice() -> str:
    if "KUBERNETES_SERVICE_HOST" in os.environ:
        return (
            "Give the pod `hostUsers: false`, and the container `securityContext: {procMount: Unmasked, "
            "seccompProfile: {type: Unconfined}, appArmorProfile: {type: Unconfined}}`, which weakens its isolation."
        )
    engines = {"run/.containerenv": ("podman", _PODMAN_OPTIONS), ".dockerenv": ("docker", _DOCKER_OPTIONS)}
    for marker, (program, options) in engines.items():
        if (_ROOT / marker).exists():
            flags = " ".join(f"--security-opt {option}" for option in options)
            return f"Start the container with `{program} run {flags}`, which weakens its own isolation."
    return ""


def _apparmor_remedy(bwrap: str) -> Remedy:
    folder = _ROOT / "etc/apparmor.d"
    # Two profiles for one program conflict, so one that is there already is only loaded.
    if existing := sorted(folder.glob("*bwrap*")):
        steps: tuple[SetupStep, ...] = (as_root("apparmor_parser", "-r", str(existing[0])),)
    else:
        # Ubuntu's optional bwrap-userns-restrict would take away the capabilities that the caches' overlays need.
        profile = f"abi <abi/4.0>, profile bwrap {bwrap} flags=(unconfined) {{ userns, }}"
        file = str(folder / "bwrap")
        steps = (as_root("tee", file, stdin=profile), as_root("apparmor_parser", "-r", file))
    advice = f"AppArmor restricts user namespaces. To allow them for bwrap and what it starts, run `{spelled(steps)}`."
    return Remedy(advice, steps)


def _setting(name: str) -> str:
    return read_small(_ROOT / "proc/sys" / name.replace(".", "/")).strip()
