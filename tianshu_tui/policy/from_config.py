"""Builds the policy's rules and boundary from the flags, the config and the project's saved state."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path

from tianshu_tui.config.paths import Paths
from tianshu_tui.config.programs import distrust_folders
from tianshu_tui.config.saving import read_project_state
from tianshu_tui.config.settings import Config, PermissionSettings
from tianshu_tui.policy.boundary import Boundary
from tianshu_tui.policy.rules import CLAUDE_TOOLS, Rule, RuleSet
from tianshu_tui.policy.secrets import is_secret
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.tools import Link

_TOOLCHAIN_PARTS = ("lib", "lib64", "libexec", "include", "share", "src", "pkg")


def rules_from(config: Config, paths: Paths, allow: Sequence[str], deny: Sequence[str]) -> RuleSet:
    rules = RuleSet(allow=_parsed(allow, "--allow"), deny=_parsed(deny, "--deny"))
    saved = read_project_state(paths)
    files = {
        **config.rule_files,
        paths.project_state: PermissionSettings(allow=tuple(saved.allow), ask=tuple(saved.ask), deny=tuple(saved.deny)),
    }
    for file, lists in files.items():
        rules += RuleSet(
            allow=_parsed(lists.allow, f"{file}: permissions.allow"),
            ask=_parsed(lists.ask, f"{file}: permissions.ask"),
            deny=_parsed(lists.deny, f"{file}: permissions.deny"),
        )
    # Ask and deny rules also hold if the tool's name has the wrong case. Allow rules must be exact.
    return rules + RuleSet(ask=tuple(r.recased for r in rules.ask), deny=tuple(r.recased for r in rules.deny))


def misspelt_rule_warnings(rules: RuleSet, tools: Sequence[str]) -> Iterator[str]:
    """Warns only of near misses, since another name may belong to another agent or to a missing plugin."""
    known = [*tools, *CLAUDE_TOOLS.values(), *map(str.lower, CLAUDE_TOOLS)]
    for name in dict.fromkeys(rule.tool.lower() for rule in rules.deny + rules.ask):
        if name not in known and (close := get_close_matches(name, known, 1, 0.75)):
            yield f"The rule {name} holds nothing back, because no tool has that name. Did you mean {close[0]}?"


def boundary_of(paths: Paths, add_dirs: Sequence[Path], *artifacts: Path) -> Boundary:
    extra = (*(folder.resolve() for folder in add_dirs), *map(Path, read_project_state(paths).folders))
    distrust_folders(extra)
    return Boundary(
        project=paths.project,
        extra=extra,
        links=tuple(_secret_links({paths.project, paths.launch})),
        readable=artifacts,
        own=(paths.home, paths.sessions.parent),
        home=Path.home().resolve(),
        all_storage=paths.sandbox_storage.resolve(),
        toolchains=_toolchains(Path.home().resolve()),
        allow_outside=os.environ.get("TIANSHU_ALLOW_OUTSIDE_PROJECT") == "1",
    )


def _toolchains(home: Path) -> tuple[Path, ...]:
    """A toolchain keeps its libraries and sources beside its `bin` folder, which PATH or a variable leads to."""
    named = (f"{value}/bin" for name, value in os.environ.items() if name.endswith(("_HOME", "ROOT")))
    bins = (Path(os.path.realpath(path)) for path in (*os.get_exec_path(), *named) if os.path.isabs(path))
    # Beside these `bin` folders lie the user's own data.
    prefixes = {path.parent for path in bins if path.name == "bin" and path.is_dir()} - {home, home / ".local"}
    return tuple(
        folder for prefix in sorted(prefixes) for name in _TOOLCHAIN_PARTS if (folder := prefix / name).is_dir()
    )


def _secret_links(folders: Iterable[Path]) -> Iterator[Link]:
    """If a `.env` in one of the folders is a link, the file that it points to is a secret too."""
    for folder in folders:
        with suppress(OSError), os.scandir(folder) as entries:
            links = [Path(entry) for entry in entries if entry.is_symlink()]
            yield from (Link(link, Path(os.path.realpath(link))) for link in links if is_secret(link))


def _parsed(texts: Iterable[str], source: str) -> tuple[Rule, ...]:
    try:
        return tuple(map(Rule.parse, texts))
    except TianshuError as error:
        raise TianshuError(f"{source}: {error}") from None
