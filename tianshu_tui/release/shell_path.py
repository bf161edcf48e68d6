"""Adds the command's folder to the PATH of the user's future shells."""

import os
import shlex
import sys
from pathlib import Path


def is_on_path(folder: Path) -> bool:
    return any(entry and Path(entry) == folder for entry in os.environ.get("PATH", "").split(os.pathsep))


def add_to_path(folder: Path) -> str:
    """Returns where the setting is stored. Calling it again adds nothing."""
    if sys.platform == "win32":
        return _add_to_registry(folder)
    files, line = _startup_line(str(folder))
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("a+b") as text:  # Appending preserves a symlink, the mode and the encoding.
            text.seek(0)
            if os.fsencode(line) not in text.read():
                text.write(os.fsencode(f"\n# Added by Tianshu's installer.\n{line}\n"))
    return " and ".join(map(str, files))


def _startup_line(folder: str) -> tuple[list[Path], str]:
    home, shell = Path.home(), Path(os.environ.get("SHELL", "")).name
    if shell == "fish":
        quoted = "'" + folder.replace("\\", "\\\\").replace("'", "\\'") + "'"
        file = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config") / "fish/conf.d/tianshu.fish"
        return [file], f"contains -- {quoted} $PATH; or set -gx PATH {quoted} $PATH"
    quoted = shlex.quote(folder)
    line = f'case ":$PATH:" in *:{quoted}:*) ;; *) export PATH={quoted}:"$PATH" ;; esac'
    if shell == "zsh":
        return [Path(os.environ.get("ZDOTDIR") or home) / ".zshrc"], line
    if shell == "bash":  # A login shell reads the first of three files, and any other only .bashrc.
        login = next((name for name in (".bash_profile", ".bash_login") if (home / name).exists()), ".profile")
        return [home / ".bashrc", home / login], line
    return [home / ".profile"], line


if sys.platform == "win32":
    import ctypes
    import winreg

    _HWND_BROADCAST, _WM_SETTINGCHANGE, _SMTO_ABORTIFHUNG = 0xFFFF, 0x1A, 0x2

    def _add_to_registry(folder: Path) -> str:
        with winreg.OpenKey(winreg.HKEY_CURRENT_USER, "Environment", access=winreg.KEY_ALL_ACCESS) as key:
            try:
                entries = [entry for entry in winreg.QueryValueEx(key, "Path")[0].split(";") if entry]
            except FileNotFoundError:
                entries = []
            if folder not in map(Path, entries):
                winreg.SetValueEx(key, "Path", 0, winreg.REG_EXPAND_SZ, ";".join([*entries, str(folder)]))
        notify = ctypes.windll.user32.SendMessageTimeoutW
        notify(_HWND_BROADCAST, _WM_SETTINGCHANGE, 0, "Environment", _SMTO_ABORTIFHUNG, 5000, None)
        return "your account's environment variables"
