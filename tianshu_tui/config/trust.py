"""Records whether the user trusts a project's settings. Anyone can write those, so any change asks again."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from tianshu_tui.base.values import Value
from tianshu_tui.config.paths import Paths
from tianshu_tui.config.saving import TrustDecision, editing_project_state, read_project_state
from tianshu_tui.protocol.entries import Json


class TrustRequest(Value):
    """What one of a project's files asks the user to trust. All of it is shown, and all of it is hashed."""

    file: Path
    wanted: Json
    scripts: tuple[tuple[str, str], ...] = ()  # The path and digest of each script that its commands name.

    @property
    def digest(self) -> str:
        content = [self.wanted, sorted(self.scripts)] if self.scripts else self.wanted
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()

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
        """The warning for a run in which these settings are skipped."""
        what = f"these {self.topics}" if self.topics == self.file.name else f"its {self.topics} settings"
        return (
            f"{self.file}: skipped {what}, which you have not trusted. "
            "/trust shows them; --trust accepts them for one run."
        )


def saved_trust_decision(request: TrustRequest, paths: Paths) -> bool | None:
    """Returns whether the user accepted exactly this request, or None if they have not seen it."""
    saved = read_project_state(paths).trust.get(_relative_path(request, paths))
    return saved.accepted if saved and saved.digest == request.digest else None


def save_trust_decision(requests: Iterable[TrustRequest], paths: Paths, *, accepted: bool) -> None:
    with editing_project_state(paths) as state:
        for request in requests:
            state.trust[_relative_path(request, paths)] = TrustDecision(digest=request.digest, accepted=accepted)


def _relative_path(request: TrustRequest, paths: Paths) -> str:
    return request.file.relative_to(paths.project).as_posix()


def _lines(key: str, value: object) -> Iterator[str]:
    if isinstance(value, dict) and value:
        for name, inner in value.items():
            yield from _lines(f"{key}.{name}", inner)
    else:
        # The line is ASCII, so that no line break, hidden character or look-alike letter can disguise an entry.
        yield f"{json.dumps(key)[1:-1]} = {json.dumps(value)}"
