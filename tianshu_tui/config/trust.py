"""Anyone can write a project's files, so what they ask for counts only once the user has accepted exactly that."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from tianshu_tui.base.values import Value
from tianshu_tui.config.paths import Paths
from tianshu_tui.config.saving import TrustVerdict, editing_project_state, read_project_state
from tianshu_tui.protocol.entries import Json


class Claims(Value):
    """What one of a project's files asks for that needs trust. All of it is shown, and all of it is hashed."""

    file: Path
    wanted: Json
    scripts: tuple[tuple[str, str], ...] = ()  # Those that its commands name, each with its digest.

    @property
    def digest(self) -> str:
        claimed = [self.wanted, sorted(self.scripts)] if self.scripts else self.wanted
        return hashlib.sha256(json.dumps(claimed, sort_keys=True).encode()).hexdigest()

    @property
    def lines(self) -> list[str]:
        return [line for key, value in self.wanted.items() for line in _lines(key, value)]

    @property
    def listing(self) -> list[str]:
        return [*self.lines, *(f"and the script {json.dumps(name)}, as it is now" for name, _ in self.scripts)]

    @property
    def topics(self) -> str:
        return ", ".join(self.wanted)

    @property
    def skipped(self) -> str:
        """The notice for a run in which they do nothing."""
        what = f"these {self.topics}" if self.topics == self.file.name else f"its {self.topics} settings"
        return (
            f"{self.file}: skipped {what}, which you have not trusted. "
            "/trust shows them; --trust accepts them for one run."
        )


def verdict_on(claims: Claims, paths: Paths) -> bool | None:
    """Whether the user accepted these very claims. None if they have not seen them."""
    saved = read_project_state(paths).trust.get(_name(claims, paths))
    return saved.accepted if saved and saved.digest == claims.digest else None


def save_verdict(files: Iterable[Claims], paths: Paths, *, accepted: bool) -> None:
    with editing_project_state(paths) as state:
        for claims in files:
            state.trust[_name(claims, paths)] = TrustVerdict(digest=claims.digest, accepted=accepted)


def _name(claims: Claims, paths: Paths) -> str:
    return claims.file.relative_to(paths.project).as_posix()


def _lines(key: str, value: object) -> Iterator[str]:
    if isinstance(value, dict) and value:
        for name, inner in value.items():
            yield from _lines(f"{key}.{name}", inner)
    else:
        # As ASCII, so that no line break, hidden character or look-alike letter can disguise an entry.
        yield f"{json.dumps(key)[1:-1]} = {json.dumps(value)}"
