"""The built-in language servers, and how the program for a file is found."""

import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from tianshu_tui.base.values import Value
from tianshu_tui.config.programs import find_program
from tianshu_tui.config.settings import LanguageServer

_PYTHON = (".py", ".pyi")
_SCRIPTS = (".ts", ".tsx", ".mts", ".cts", ".js", ".jsx", ".mjs", ".cjs")
_C = (".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp")
BUILT_IN = {
    "pyright": LanguageServer(command=("pyright-langserver", "--stdio"), extensions=_PYTHON),
    "pylsp": LanguageServer(command=("pylsp",), extensions=_PYTHON),
    "typescript-language-server": LanguageServer(
        command=("typescript-language-server", "--stdio"),
        extensions=_SCRIPTS,
        options={"disableAutomaticTypingAcquisition": True, "tsserver": {"useSyntaxServer": "never"}},
    ),
    # Its `cargo check` would hold the lock that the model's own builds need.
    "rust-analyzer": LanguageServer(command=("rust-analyzer",), extensions=(".rs",), options={"checkOnSave": False}),
    "gopls": LanguageServer(command=("gopls",), extensions=(".go",)),
    "clangd": LanguageServer(command=("clangd",), extensions=_C),
}
_LANGUAGES = {
    "python": _PYTHON, "typescript": (".ts", ".mts", ".cts"), "typescriptreact": (".tsx",), "rust": (".rs",),
    "javascript": (".js", ".mjs", ".cjs"), "javascriptreact": (".jsx",), "cpp": _C[1:], "ruby": (".rb",),
    "csharp": (".cs",), "kotlin": (".kt",), "shellscript": (".sh",),
}  # fmt: skip
_PROJECT_BIN_FOLDERS = (".venv/bin", ".venv/Scripts", "node_modules/.bin")


class InstalledServer(Value):
    name: str
    entry: LanguageServer
    command: tuple[str, ...]  # With the program's full path.
    in_project: bool


def language_of(path: Path) -> str:
    return next((name for name, suffixes in _LANGUAGES.items() if path.suffix in suffixes), path.suffix[1:])


def servers_for(path: Path, configured: Mapping[str, LanguageServer]) -> dict[str, LanguageServer]:
    """The configured ones come first, and replace built-in ones of the same name."""
    entries = {**configured, **{name: entry for name, entry in BUILT_IN.items() if name not in configured}}
    return {name: entry for name, entry in entries.items() if path.name.endswith(entry.extensions)}


def find_installed(entries: Mapping[str, LanguageServer], project: Path) -> Iterator[InstalledServer]:
    """Programs that neither the project's author nor the model could have written come first."""

    def find_anywhere(program: str) -> str | None:
        folders = [*filter(os.path.isabs, os.get_exec_path()), *(str(project / name) for name in _PROJECT_BIN_FOLDERS)]
        return shutil.which(program, path=os.pathsep.join(folders))

    for find in (find_program, find_anywhere):
        for name, entry in entries.items():
            program = os.path.expanduser(entry.command[0])
            if found := find(str(project / program) if os.path.dirname(program) else program):
                yield InstalledServer(name, entry, (found, *entry.command[1:]), in_project=not find_program(found))
