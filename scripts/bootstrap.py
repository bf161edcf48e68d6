"""Creates the checkout's virtual environment, and updates it when pyproject.toml or constraints.txt changes."""

from __future__ import annotations  # So that an old Python gets as far as the version check.

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")


def ensure_venv(extra: str = "") -> Path:
    """Installs what is missing, and returns the environment's bin folder."""
    if sys.version_info < (3, 11):  # noqa: UP036 - this runs before pip can check the version
        sys.exit("Tianshu needs Python 3.11 or newer.")
    # The environment holds the checkout's absolute path, so a moved checkout is set up again.
    inputs = bytes(ROOT) + b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    stamp = VENV / f"installed-{extra or 'base'}-{hashlib.sha256(inputs).hexdigest()[:12]}"
    if not stamp.exists():
        print("Setting up .venv; this happens once.", file=sys.stderr)
        if not (BIN / "pip").exists():
            venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
        target = f".[{extra}]" if extra else "."
        install = [BIN / "python", "-m", "pip", "install", "--quiet", "-c", "constraints.txt", "-e", target]
        if subprocess.run(install, cwd=ROOT, stdout=sys.stderr).returncode:
            sys.exit("The installation failed; pip says why above.")
        stamp.touch()
    return BIN


def exec_program(program: Path, arguments: list[str]) -> None:
    if os.name == "nt":
        sys.exit(subprocess.run([program, *arguments]).returncode)
    os.execv(program, [str(program), *arguments])
