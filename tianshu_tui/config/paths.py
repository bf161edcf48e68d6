"""Where Tianshu works and where it keeps its own files."""

import os
from pathlib import Path

from tianshu_tui.base.values import Value
from tianshu_tui.config.programs import distrust_folders


class Paths(Value):
    """Every path is absolute, with links resolved."""

    launch: Path
    project: Path
    home: Path  # ~/.tianshu
    all_sessions: Path
    origin: Path  # The user's launch folder, even for a subagent that is launched in a worktree.

    @classmethod
    def around(cls, launch: Path, home: Path | None = None) -> "Paths":
        """Finds the paths for a launch folder. A given `home` holds the sessions too, whatever the environment says."""
        launch = launch.resolve()
        project = find_repository_root(launch) or launch
        distrust_folders([project])
        if home:
            return cls(launch, project, home, home / "sessions", launch)
        home = _folder_from_env("TIANSHU_HOME", Path.home() / ".tianshu")
        return cls(launch, project, home, _folder_from_env("TIANSHU_SESSION_DIR", home / "sessions"), launch)

    @property
    def sessions(self) -> Path:
        """The folder of the sessions that were started in the user's launch folder."""
        return self.all_sessions / slug(self.origin)

    @property
    def sandbox_storage(self) -> Path:
        return self.home / "sandbox"

    @property
    def user_config(self) -> Path:
        return self.home / "config.json"

    @property
    def project_config(self) -> Path:
        return self.project / ".tianshu" / "config.json"

    @property
    def project_state(self) -> Path:
        """The file of the user's decisions about this project, kept where the project cannot change it."""
        return self.home / "projects" / f"{slug(self.project)}.json"

    def published_changes(self, session_id: str) -> Path:
        """The file in which a session tells the project's other sessions what it has changed."""
        return self.project_state.with_suffix(".live") / f"{session_id}.json"


def slug(folder: Path) -> str:
    import hashlib  # It is imported late to keep it off the app's first frame.

    return f"{folder.name[:60]}-{hashlib.sha256(os.fsencode(folder)).hexdigest()[:12]}"


def project_variables(project: Path) -> dict[str, str]:
    """Returns the environment variables that tell hooks and MCP servers where the project is."""
    return dict.fromkeys(("TIANSHU_PROJECT_DIR", "CLAUDE_PROJECT_DIR"), str(project))


def find_repository_root(folder: Path) -> Path | None:
    """Returns the root of the nearest git work tree."""
    return next(filter(is_repository, (folder, *folder.parents)), None)


def is_repository(folder: Path) -> bool:
    """Like git, this ignores an empty `.git` folder, which would turn everything beside it into one project."""
    return any(os.path.isfile(folder / name) for name in (".git", ".git/HEAD", ".git/config"))


def _folder_from_env(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default).expanduser().resolve()
