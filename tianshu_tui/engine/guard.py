"""Turns flags and settings into the policy's rules and boundary."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path

from tianshu_tui.base.masking import Masker
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.config.paths import Paths
from tianshu_tui.config.programs import distrust
from tianshu_tui.config.saving import read_project_state
from tianshu_tui.config.settings import Config, PermissionSettings
from tianshu_tui.engine.options import Options
from tianshu_tui.policy.boundary import Boundary
from tianshu_tui.policy.rules import CLAUDE_TOOLS, Rule, Rules
from tianshu_tui.policy.secrets import is_secret
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.tools import Link
from tianshu_tui.providers.catalog import Catalog

_SECRET_HEADER = re.compile("auth|key|token|secret", re.IGNORECASE)


def rules_from(config: Config, options: Options, paths: Paths) -> Rules:
    rules = Rules(allow=_parsed(options.allow, "--allow"), deny=_parsed(options.deny, "--deny"))
    saved = read_project_state(paths)
    files = {
        **config.rule_files,
        paths.project_state: PermissionSettings(allow=tuple(saved.allow), ask=tuple(saved.ask), deny=tuple(saved.deny)),
    }
    for file, lists in files.items():
        rules += Rules(
            allow=_parsed(lists.allow, f"{file}: permissions.allow"),
            ask=_parsed(lists.ask, f"{file}: permissions.ask"),
            deny=_parsed(lists.deny, f"{file}: permissions.deny"),
        )
    # A slip in the case must not lift a limit. Nor may a guess at it allow anything.
    return rules + Rules(ask=tuple(r.recased for r in rules.ask), deny=tuple(r.recased for r in rules.deny))


def misspelt(rules: Rules, tools: Sequence[str]) -> Iterator[str]:
    """A name that is far from any of ours may be for another agent, or for a plugin that is not installed here."""
    known = [*tools, *CLAUDE_TOOLS.values(), *map(str.lower, CLAUDE_TOOLS)]
    for name in dict.fromkeys(rule.tool.lower() for rule in rules.deny + rules.ask):
        if name not in known and (close := get_close_matches(name, known, 1, 0.75)):
            yield f"The rule {name} holds nothing back, because no tool has that name. Did you mean {close[0]}?"


def boundary_of(paths: Paths, options: Options, *artifacts: Path) -> Boundary:
    extra = (*(folder.resolve() for folder in options.add_dirs), *map(Path, read_project_state(paths).folders))
    distrust(extra)
    return Boundary(
        project=paths.project,
        extra=extra,
        links=tuple(_secret_links({paths.project, paths.launch})),
        readable=artifacts,
        own=(paths.home, paths.sessions.parent),
        home=Path.home().resolve(),
        allow_outside=os.environ.get("TIANSHU_ALLOW_OUTSIDE_PROJECT") == "1",
    )


def hide_keys(catalog: Catalog, credentials: Credentials, masker: Masker) -> set[str]:
    """Masks the keys that are at hand, and returns the variables that no command may inherit."""
    variables = {"TIANSHU_TOKEN", "TIANSHU_WORKER_TOKEN"}
    variables |= {endpoint.key_env for endpoint in catalog.endpoints.values() if endpoint.key_env}
    for endpoint in catalog.endpoints.values():
        for name, value in endpoint.headers.items():
            if _SECRET_HEADER.search(name):
                variables.update(re.findall(r"\$\{?(\w+)", value))
                masker.add_key(name, "" if "$" in value else value.rpartition(" ")[2])
    for variable in sorted(variables):
        masker.add_key(variable, os.environ.get(variable, ""))
    credentials.mask_filed()
    # One key is often exported under several names.
    return variables | {name for name, value in os.environ.items() if masker.mask(value) != value}


def _secret_links(folders: Iterable[Path]) -> Iterator[Link]:
    """What a `.env` at the top links to is a secret under its own name too."""
    for folder in folders:
        with suppress(OSError), os.scandir(folder) as entries:
            links = [Path(entry) for entry in entries if entry.is_symlink()]
            yield from (Link(link, Path(os.path.realpath(link))) for link in links if is_secret(link))


def _parsed(texts: Iterable[str], source: str) -> tuple[Rule, ...]:
    try:
        return tuple(map(Rule.parse, texts))
    except TianshuError as error:
        raise TianshuError(f"{source}: {error}") from None
