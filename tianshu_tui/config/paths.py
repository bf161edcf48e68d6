"""Where Tianshu works and where it keeps its own files."""

import os
from functools import lru_cache
from pathlib import Path

from tianshu_tui.base.values import Value
from tianshu_tui.config.programs import distrust


class Paths(Value):
    """All absolute, with links resolved."""

    launch: Path
    project: Path
    home: Path  # ~/.tianshu
    all_sessions: Path
    origin: Path  # The user's launch folder, even for a subagent that is launched in a worktree.

    @classmethod
    def around(cls, launch: Path, home: Path | None = None) -> "Paths":
        """A `home` given here holds the sessions too, whatever the environment says."""
        launch = launch.resolve()
        project = repository_around(launch) or launch
        distrust([project])
        if home:
            return cls(launch, project, home, home / "sessions", launch)
        home = _folder_from("TIANSHU_HOME", Path.home() / ".tianshu")
        return cls(launch, project, home, _folder_from("TIANSHU_SESSION_DIR", home / "sessions"), launch)

    @property
    def sessions(self) -> Path:
        """The launch folder's own."""
        return self.all_sessions / slug(self.origin)

    @property
    def user_config(self) -> Path:
        return self.home / "config.json"

    @property
    def project_config(self) -> Path:
        return self.project / ".tianshu" / "config.json"

    @property
    def project_state(self) -> Path:
        """What the user has decided about this project, kept where the project cannot change it."""
        return self.home / "projects" / f"{slug(self.project)}.json"


@lru_cache(maxsize=64)
def slug(folder: Path) -> str:
    import hashlib  # The first frame does not wait for it.

    return f"{folder.name[:60]}-{hashlib.sha256(os.fsencode(folder)).hexdigest()[:12]}"


def project_variables(project: Path) -> dict[str, str]:
    """How hooks and servers find the project."""
    return dict.fromkeys(("TIANSHU_PROJECT_DIR", "CLAUDE_PROJECT_DIR"), str(project))


def repository_around(folder: Path) -> Path | None:
    """The top of the nearest work tree."""
    return next(filter(is_repository, (folder, *folder.parents)), None)


def is_repository(folder: Path) -> bool:
    """Git passes over a stray, empty `.git`, which would make all that lies beside it the project."""
    return any(os.path.isfile(folder / name) for name in (".git", ".git/HEAD", ".git/config"))


def _folder_from(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default).expanduser().resolve()
