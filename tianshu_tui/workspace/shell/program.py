"""Picks the shell that runs a command, builds its arguments and environment, and starts it."""

import os
import shlex
import sys
from collections.abc import Collection
from pathlib import Path

from tianshu_tui.base.values import Value
from tianshu_tui.config.programs import find_program
from tianshu_tui.workspace.shell.process import Launch, Process

if sys.platform == "win32":
    from tianshu_tui.workspace.shell.windows import WindowsProcess as PlatformProcess
else:
    from tianshu_tui.workspace.shell.posix import PosixProcess as PlatformProcess

_PAGERS = ("PAGER", "GIT_PAGER", "MANPAGER", "GH_PAGER", "AWS_PAGER", "BAT_PAGER", "PSQL_PAGER", "SYSTEMD_PAGER")
# An editor that changes nothing lets `git rebase --continue` go on, and makes `git commit` ask for a message.
_EDITORS = ("EDITOR", "VISUAL", "GIT_EDITOR")
# These name a start-up file or describe the user's own terminal, so commands do not inherit them.
_DROPPED = ("BASH_ENV", "ENV", "GPG_TTY", "SSH_TTY", "COLUMNS", "LINES")
# These skip start-up files. By default zsh would also reject `echo ====` and `pip install app[dev]`.
_OPTIONS = {"bash": ["--noprofile", "--norc"], "zsh": ["-f", "+o", "equals", "+o", "nomatch"], "sh": []}


class ShellProgram(Value):
    name: str
    path: str

    def argv(self, script: Path) -> list[str]:
        """The arguments that run the text of `script` and then append the working folder to that file.

        The text is not an argument, so it can be of any length, and `pgrep -f` does not match the command's own shell.
        """
        if self.name == "PowerShell":
            return [self.path, "-NoProfile", "-NonInteractive", "-Command", _powershell(script)]
        file = shlex.quote(script.as_posix())
        folder = "pwd -W" if sys.platform == "win32" else 'printf "%s\\n" "$PWD"'
        at_exit = shlex.quote(f"{{ {folder} >>{file} || :; }} 2>/dev/null")
        text = f"$(cat {file})" if self.name == "sh" else f"$(<{file})"
        return [self.path, *_OPTIONS[self.name], "-c", f'trap {at_exit} EXIT; eval " {text}"', self.name]


def users_shell() -> ShellProgram:
    """Models write POSIX syntax, so users of fish, nushell and the like get bash."""
    if sys.platform == "win32":
        git_folders = Path(find_program("git") or "").parents[:3]
        if bash := next(filter(Path.is_file, (folder / "bin/bash.exe" for folder in git_folders)), None):
            return ShellProgram("bash", str(bash))
        # Given a bare name, Windows would look in the current folder first.
        built_in = Path(os.environ["SYSTEMROOT"], "System32/WindowsPowerShell/v1.0/powershell.exe")
        return ShellProgram("PowerShell", find_program("pwsh") or str(built_in))
    for choice in (os.environ.get("SHELL", ""), "bash", "/bin/bash"):
        if Path(choice).name in ("bash", "zsh") and (path := find_program(choice)):
            return ShellProgram(Path(choice).name, path)
    return ShellProgram("sh", "/bin/sh")


def environment(hidden: Collection[str], cwd: Path, *, editors: bool) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name not in hidden and name not in _DROPPED}
    no_editors = {} if editors else dict.fromkeys(_EDITORS, "true")
    return inherited | dict.fromkeys(_PAGERS, "cat") | no_editors | {"PWD": str(cwd)}


def spawn(launch: Launch) -> Process:
    return PlatformProcess(launch)


def _powershell(script: Path) -> str:
    file = "'" + str(script).replace("'", "''") + "'"
    return (
        "[Console]::OutputEncoding = [Text.UTF8Encoding]::new(); "
        f"$text = [IO.File]::ReadAllText({file}) + [char]10 + '$global:succeeded = $?'; "
        # `exit` would lose a table that is still being laid out.
        "try { Invoke-Expression $text | Out-String -Stream -Width 200 | Out-Host } "
        f"finally {{ [IO.File]::AppendAllText({file}, $PWD.ProviderPath + [char]10) }}; "
        "if ($succeeded) { exit 0 } elseif ($LASTEXITCODE) { exit $LASTEXITCODE } else { exit 1 }"
    )
