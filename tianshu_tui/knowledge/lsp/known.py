"""Which server reads a file, and where its program is."""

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
_PROJECTS_OWN = (".venv/bin", ".venv/Scripts", "node_modules/.bin")


class Installed(Value):
    name: str
    entry: LanguageServer
    command: tuple[str, ...]  # With the program's full path.
    in_project: bool


def language_of(path: Path) -> str:
    return next((name for name, endings in _LANGUAGES.items() if path.suffix in endings), path.suffix[1:])


def readers_of(path: Path, configured: Mapping[str, LanguageServer]) -> dict[str, LanguageServer]:
    """The configured ones come first, and replace built-in ones of the same name."""
    entries = {**configured, **{name: entry for name, entry in BUILT_IN.items() if name not in configured}}
    return {name: entry for name, entry in entries.items() if path.name.endswith(entry.extensions)}


def installed(entries: Mapping[str, LanguageServer], project: Path) -> Iterator[Installed]:
    """Programs that neither the project's author nor the model could have written come first."""

    def anywhere(program: str) -> str | None:
        folders = [*filter(os.path.isabs, os.get_exec_path()), *(str(project / name) for name in _PROJECTS_OWN)]
        return shutil.which(program, path=os.pathsep.join(folders))

    for find in (find_program, anywhere):
        for name, entry in entries.items():
            program = os.path.expanduser(entry.command[0])
            if found := find(str(project / program) if os.path.dirname(program) else program):
                yield Installed(name, entry, (found, *entry.command[1:]), in_project=not find_program(found))
