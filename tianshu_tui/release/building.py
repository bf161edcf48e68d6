"""Installs a verified wheel as a new version. The old version is untouched until the last step."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from tianshu_tui.base.text import escape_controls
from tianshu_tui.config.programs import find_program, trusted_environment
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.release.installation import IN_USE, Installation, prune

DISTRIBUTION = "tianshu_tui"
STEP_TIMEOUT_SECONDS = 20 * 60
ERROR_LINES = 12
_DEFAULT_ENVIRONMENT = {
    # Sandboxed commands can write to these caches, and uv would even link its files into the version.
    **dict.fromkeys(("UV_NO_CACHE", "PIP_NO_CACHE_DIR"), "1"),
    # Makes uv trust the system's certificates, as Tianshu and pip do. An older uv knows only the first name.
    **dict.fromkeys(("UV_NATIVE_TLS", "UV_SYSTEM_CERTS"), "1"),
}

# Python runs this .pth line at each start, to mark the version as in use. On Windows, opening the file is enough.
_OPEN = f"os.open(os.path.join(sys.prefix, {IN_USE!r}), os.O_RDONLY)"
_PTH_LINE = (
    f"import os, sys; {_OPEN}" if os.name == "nt" else f"import fcntl, os, sys; fcntl.flock({_OPEN}, fcntl.LOCK_SH)"
)


def install(
    wheel: bytes,
    version: str,
    *,
    versions: Path,
    command: Path,
    url: str,
    key: str,
    uv: str | None = None,
    staged: bool = False,
) -> Installation:
    """A `staged` version is not made current. The next update removes it, unless it has been made current by then."""
    uv = uv if uv and os.path.exists(uv) else find_program("uv")
    new = Installation(versions / f"{version}-{os.urandom(4).hex()}", command, version, url, key, uv)
    is_built = False
    try:
        new.folder.mkdir(parents=True)
        with (new.folder / IN_USE).open("w+b") as in_use:
            if sys.platform != "win32":
                import fcntl

                fcntl.flock(in_use, fcntl.LOCK_SH)
            _build(wheel, new)
            _smoke_test(new)
            if not staged:
                new.make_current()
            is_built = True
    except OSError as error:
        raise TianshuError(
            f"Cannot install {new.version}: {error}. Nothing was changed. "
            f"Check that {versions} and {new.command.parent} can be written, and have room."
        ) from None
    finally:
        if not (is_built or new.is_current):
            shutil.rmtree(new.folder, ignore_errors=True)
    if not staged:
        prune(versions)
    return new


def _build(wheel: bytes, new: Installation) -> None:
    file = new.folder / f"{DISTRIBUTION}-{new.version}-py3-none-any.whl"
    file.write_bytes(wheel)
    with zipfile.ZipFile(file) as archive:
        pins = zipfile.Path(archive, f"{DISTRIBUTION}-{new.version}.dist-info/extra_metadata/constraints.txt")
        (new.folder / "constraints.txt").write_bytes(pins.read_bytes() if pins.exists() else b"")
    # `sys.executable` may belong to a version that is about to be removed.
    base, python = getattr(sys, "_base_executable", sys.executable), new.program("python")
    packages = ["--quiet", "--constraint", "constraints.txt", file.name]
    if new.uv:
        _run(new, "uv", new.uv, "venv", "--quiet", "--no-project", "--allow-existing", "--python", base, new.folder)
        _run(new, "uv", new.uv, "pip", "install", "--python", python, "--compile-bytecode", *packages)
    else:
        _run(new, "Python's venv module", base, "-I", "-m", "venv", new.folder)
        _run(new, "pip", python, "-I", "-m", "pip", "install", "--no-input", "--no-user", *packages)
    file.unlink()
    site_packages = next(new.folder.glob("Lib/site-packages" if os.name == "nt" else "lib/*/site-packages"))
    (site_packages / "tianshu-in-use.pth").write_text(f"{_PTH_LINE}\n")
    new.save()


def _smoke_test(new: Installation) -> None:
    """Checks that the new version starts and has `update`, or the machine could never be updated again."""
    if (printed := _run(new, "it", new.program(), "--version").strip()) != f"tianshu {new.version}":
        raise TianshuError(f'Release {new.version} calls itself "{escape_controls(printed)}", so it was not installed.')
    _run(new, "it", new.program(), "update", "--help")


def _run(new: Installation, label: str, *command: str | Path) -> str:
    """Runs in the version's folder, so that no project's settings can choose the package index."""
    environment = _DEFAULT_ENVIRONMENT | trusted_environment()
    environment.pop("PYTHONPATH", None)
    try:
        done = subprocess.run(
            command, cwd=new.folder, env=environment, input=b"", capture_output=True, timeout=STEP_TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise TianshuError(f"Cannot install {new.version}: {label} did not finish. Check the network.") from None
    if done.returncode:
        lines = (done.stderr or done.stdout).decode(errors="replace").strip().splitlines()[-ERROR_LINES:]
        heading = f"Cannot install {new.version}, and nothing was changed; {label} says:"
        raise TianshuError(escape_controls("\n".join([heading, *lines])))
    return done.stdout.decode(errors="replace")
