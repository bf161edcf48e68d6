"""Turns flags and settings into the policy's rules and boundary."""

import os
from collections.abc import Iterable
from pathlib import Path

from tianshu_tui.config.credentials import Credentials
from tianshu_tui.config.paths import Paths
from tianshu_tui.config.settings import Config
from tianshu_tui.engine.options import Options
from tianshu_tui.policy.boundary import Boundary
from tianshu_tui.policy.rules import Rule, Rules
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.masking import Masker
from tianshu_tui.providers.catalog import Catalog


def rules_from(config: Config, options: Options) -> Rules:
    rules = Rules(allow=_parsed(options.allow, "--allow"), deny=_parsed(options.deny, "--deny"))
    for file, lists in config.rule_files.items():
        rules += Rules(
            allow=_parsed(lists.allow, f"{file}: permissions.allow"),
            ask=_parsed(lists.ask, f"{file}: permissions.ask"),
            deny=_parsed(lists.deny, f"{file}: permissions.deny"),
        )
    return rules


def boundary_of(paths: Paths, options: Options, artifacts: Path | None = None) -> Boundary:
    return Boundary(
        project=paths.project,
        extra=tuple(folder.resolve() for folder in options.add_dirs),
        readable=(artifacts,) if artifacts else (),
        own=(paths.home, paths.sessions.parent),
        home=Path.home().resolve(),
        allow_outside=os.environ.get("TIANSHU_ALLOW_OUTSIDE_PROJECT") == "1",
    )


def hide_keys(catalog: Catalog, credentials: Credentials, masker: Masker) -> set[str]:
    """Masks the keys that are at hand, and returns the variables that no command may inherit."""
    variables = {"TIANSHU_TOKEN", "TIANSHU_WORKER_TOKEN"}
    variables |= {endpoint.key_env for endpoint in catalog.endpoints.values() if endpoint.key_env}
    for variable in sorted(variables):
        masker.add(variable, os.environ.get(variable, ""))
    credentials.mask_filed()
    return variables


def _parsed(texts: Iterable[str], source: str) -> tuple[Rule, ...]:
    try:
        return tuple(map(Rule.parse, texts))
    except TianshuError as error:
        raise TianshuError(f"{source}: {error}") from None
