"""Lists the parts of the home folder that builds need, and the private parts that the sandbox hides."""

import os
import re
from pathlib import Path

from tianshu_tui.policy.boundary import is_within
from tianshu_tui.policy.disk import scan_folder

_TOOLCHAINS = re.compile(r"bin|go|sdk|Android|Library|perl5|R|flutter|(ana|mini)conda\d?|(mini|mamba)forge\d?")
_TOOL_VARIABLE = re.compile(r"\w+_(HOME|ROOT|PREFIX|BUNDLE|CERTS)|(|GO|PYTHON|NODE_|LD_LIBRARY_)PATH|SSL_CERT_\w+")
# These hold logins and histories, but their names do not look secret.
_PRIVATE = (
    ".mozilla", ".thunderbird", ".pki", ".var", ".Xauthority", ".claude", ".codex", ".config/google-chrome",
    ".config/chromium", ".config/BraveSoftware", ".config/microsoft-edge", ".config/Code", ".config/Slack",
    ".config/discord", ".config/Signal", ".config/op", ".config/rclone", ".config/sops", ".config/github-copilot",
    ".local/share/opencode", ".local/share/fish", ".cache/huggingface/token", ".python_history", ".psql_history",
    ".mysql_history", "Library/Application Support", "Library/Cookies", "Library/Mail", "Library/Messages",
    "Library/Safari", "Library/Containers", "Library/Group Containers", "Library/Mobile Documents",
    "Library/CloudStorage", "Library/Keychains", "Library/HTTPStorages", "Library/WebKit",
)  # fmt: skip


def is_personal(name: str) -> bool:
    """Whether a name at the top of the home folder is the user's, such as Documents or a project, and not a tool's."""
    return not (name.startswith(".") or _TOOLCHAINS.fullmatch(name))


def personal_folders(home: Path) -> list[str]:
    return [each.path for each in scan_folder(home) if is_personal(each.name) and each.is_dir(follow_symlinks=False)]


def private_paths(home: Path) -> list[str]:
    return [*(f"{home}/{name}" for name in _PRIVATE), "/etc/shadow", "/etc/gshadow", "/etc/ssl/private"]


def toolchains(home: Path, project: Path) -> list[str]:
    """Folders that must stay readable: those in tool variables, and the targets of linked dotfiles and programs."""
    named = [path for name, value in os.environ.items() if _TOOL_VARIABLE.fullmatch(name) for path in value.split(":")]
    named = [os.path.normpath(path) for path in named if os.path.isabs(path) and not is_within(path, [project])]
    links = [entry.path for entry in scan_folder(home) if entry.name.startswith(".") and entry.is_symlink()]
    links += [entry.path for name in (".local/bin", "bin") for entry in scan_folder(home / name) if entry.is_symlink()]
    places = {*named, *map(os.path.realpath, [*named, *links, f"{home}/.config/git"])}
    # A program's libraries lie beside its bin folder.
    return sorted(places | {path.rpartition("/bin")[0] for path in places if re.search(r"./bin(/[^/]+)?$", path)})
