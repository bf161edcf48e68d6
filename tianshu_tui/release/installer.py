"""The first installation, which install.sh and install.ps1 start once they have checked the wheel."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from typing import Any

from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.release import building
from tianshu_tui.release.installation import Installation, current, executable
from tianshu_tui.release.shell_path import add_to_path, is_on_path


def main(url: str, manifest: dict[str, Any], wheel: bytes) -> int:
    """Servers of every version call this, so its signature stays. Returns the exit code."""
    token = os.environ.pop("TIANSHU_WORKER_TOKEN", "").strip()  # Build steps must not see it.
    try:
        command = _install(url, manifest, wheel).command
        if not is_on_path(command.parent):
            _update_path(command.parent)
        return _connect_worker(command, url, token) if token else 0
    except TianshuError as error:
        print(error, file=sys.stderr)
        return 1
    except OSError as error:
        print(f"Cannot install: {error}. Set TIANSHU_INSTALL_DIR to a folder of your own.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _install(url: str, manifest: dict[str, Any], wheel: bytes) -> Installation:
    versions, programs = _default_folders()
    command = Path(os.environ.get("TIANSHU_INSTALL_DIR") or programs).expanduser().absolute() / executable("tianshu")
    old = current(versions, command)
    if command.exists() and not old:
        raise TianshuError(
            f"{command} is there already, and this installer did not make it. Remove it with the tool that did, "
            "or set TIANSHU_INSTALL_DIR to another folder."
        )
    print(f"Installing Tianshu {manifest['version']} and its dependencies.", flush=True)
    new = building.install(wheel, manifest["version"], versions=versions, command=command, url=url, key=manifest["key"])
    print(f"Installed {command}. Its updates must be signed with the key {new.key}")
    if old and old.key != new.key:
        print(f"That is a new key: until now it was {old.key}")
    return new


def _default_folders() -> tuple[Path, Path]:
    """Returns the folder for the versions, and the folder for the command."""
    if sys.platform == "win32":
        root = Path(os.environ["LOCALAPPDATA"], "Programs", "Tianshu")
        return root / "versions", root
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share").absolute()
    return data / "tianshu/versions", Path.home() / ".local/bin"


def _update_path(folder: Path) -> None:
    if _is_set("TIANSHU_NO_MODIFY_PATH"):
        print(f"{folder} is not on your PATH. Add it to run `tianshu` by its name.")
        return
    try:
        print(f"{folder} is added to PATH in {add_to_path(folder)}. Open a new terminal to use `tianshu`.")
    except OSError as error:
        print(f"Cannot change your PATH ({error}). Add {folder} to it yourself.")


def _connect_worker(command: Path, url: str, token: str) -> int:
    name = os.environ.get("TIANSHU_WORKER_NAME", "").strip()
    if _is_set("TIANSHU_NO_SERVICE"):
        arguments = ["configure", f"--name={name or socket.gethostname()}"]
        secret = json.dumps({"url": url, "token": token})
    else:
        arguments = ["connect", f"--url={url}", "--token-stdin", *([f"--name={name}"] if name else [])]
        secret = token
    sys.stdout.flush()
    return subprocess.run([command, "worker", *arguments], input=os.fsencode(secret)).returncode


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "").strip().lower() not in ("", "0", "false", "no")
