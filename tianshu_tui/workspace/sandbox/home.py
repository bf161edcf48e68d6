"""Lists the parts of the home folder that builds need, and the private parts that the sandbox hides."""

import os
import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from tianshu_tui.policy.boundary import is_within
from tianshu_tui.policy.disk import scan_folder

# Each program's caches; `|` separates fallbacks. The rest of ~/.cache is read-only, as shells run code from there.
_CACHES = {
    "pip": "$PIP_CACHE_DIR|$CACHE/pip",
    "uv": "$UV_CACHE_DIR|$XDG/uv",
    "poetry": "$POETRY_CACHE_DIR|$CACHE/pypoetry",
    "npm": "$npm_config_cache|$NPM_CONFIG_CACHE|~/.npm $CACHE/node-gyp",
    "yarn": "$YARN_CACHE_FOLDER|$CACHE/yarn ~/.yarn/berry",
    "pnpm": "$CACHE/pnpm $PNPM_HOME/store|~/.local/share/pnpm/store",
    "bun": "~/.bun/install/cache",
    "deno": "$DENO_DIR|$CACHE/deno",
    "cargo": "$CARGO_HOME/registry|~/.cargo/registry $CARGO_HOME/git|~/.cargo/git",
    "go": "$GOCACHE|$CACHE/go-build $GOMODCACHE|$GOPATH/pkg|~/go/pkg",
    "mvn": "~/.m2/repository",
    "gradle": "~/.gradle/caches ~/.gradle/wrapper ~/.gradle/daemon ~/.gradle/native ~/.gradle/.tmp",
    "dotnet": "$NUGET_PACKAGES|~/.nuget/packages",
    "composer": "$CACHE/composer",
    "ccache": "$CCACHE_DIR|$CACHE/ccache",
}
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
    "Library/CloudStorage",
)  # fmt: skip


def personal_folders(home: Path) -> list[str]:
    """Folders such as Documents, Downloads and other projects."""
    return [
        entry.path
        for entry in scan_folder(home)
        if not entry.name.startswith(".") and entry.is_dir(follow_symlinks=False)
        if not _TOOLCHAINS.fullmatch(entry.name)
    ]


def private_paths(home: Path) -> list[str]:
    return [*(f"{home}/{name}" for name in _PRIVATE), "/etc/shadow", "/etc/gshadow", "/etc/ssl/private"]


def build_caches(home: Path, project: Path) -> dict[str, str]:
    """Maps each cache folder to its program. It creates those of installed programs, which a command could not do."""
    xdg = os.environ.get("XDG_CACHE_HOME") or f"{home}/.cache"
    cache = f"{home}/Library/Caches" if sys.platform == "darwin" else xdg
    folders = {}
    known = os.environ | {"HOME": str(home), "XDG": xdg, "CACHE": cache}
    for program, places in _CACHES.items():
        for choices in places.replace("~", "$HOME").split():
            variables = ((choice[1:].partition("/")) for choice in choices.split("|"))
            folder = next(known[name] + slash + rest for name, slash, rest in variables if known.get(name))
            real = os.path.realpath(folder)
            if os.path.isabs(folder) and not is_within(folder, [project]) and not is_within(home, [real]):
                with suppress(OSError):
                    if os.path.isdir(real) or shutil.which(program):
                        os.makedirs(real, exist_ok=True)
                        folders[real] = program
    return folders


def toolchains(home: Path, project: Path) -> list[str]:
    """Folders that must stay readable: those in tool variables, and the targets of linked dotfiles and programs."""
    named = [path for name, value in os.environ.items() if _TOOL_VARIABLE.fullmatch(name) for path in value.split(":")]
    named = [os.path.normpath(path) for path in named if os.path.isabs(path) and not is_within(path, [project])]
    links = [entry.path for entry in scan_folder(home) if entry.name.startswith(".") and entry.is_symlink()]
    links += [entry.path for name in (".local/bin", "bin") for entry in scan_folder(home / name) if entry.is_symlink()]
    places = {*named, *map(os.path.realpath, [*named, *links, f"{home}/.config/git"])}
    # A program's libraries lie beside its bin folder.
    return sorted(places | {path.rpartition("/bin")[0] for path in places if re.search(r"./bin(/[^/]+)?$", path)})
