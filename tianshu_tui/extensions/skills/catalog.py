"""Finds skills, custom commands and subagents. When two share a name, the one nearer to the project wins."""

import asyncio
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tianshu_tui.config.paths import Paths
from tianshu_tui.config.settings import SkillSettings
from tianshu_tui.config.trust import TrustRequest, saved_trust_decision
from tianshu_tui.extensions.documents import Document, MalformedDocument, read_document
from tianshu_tui.extensions.skills.built_in import BUILT_IN
from tianshu_tui.protocol.events import Announced, Emit

_OTHER_AGENTS = (".agents/skills", ".claude/skills", ".claude/commands", ".claude/agents")
_COMMAND_DEPTH = 3

NamedFiles = Iterator[tuple[str, Path]]  # Pairs of a name, taken from the file's location, and the file.


def other_agents_claims(paths: Paths) -> list[TrustRequest]:
    """Returns what to ask trust for in each of the project's folders for other agents. It opens no file."""
    if paths.project == Path.home().resolve():
        return []
    folders = (paths.project / name for name in _OTHER_AGENTS)
    named = {folder: [name for name, _ in _files_in(folder, folder.name)] for folder in folders}
    return [TrustRequest(folder, {folder.name: names}) for folder, names in named.items() if names]


@dataclass
class SkillCatalog:
    """Rescans the folders on each search, and parses only the files that have changed."""

    paths: Paths
    settings: SkillSettings
    may_read: Callable[[Path], bool]
    emit: Emit
    trust: bool

    def __post_init__(self) -> None:
        self._parsed: dict[tuple[Path, int, int], Document] = {}
        self._skills: dict[str, Document] | None = None
        self.agents: dict[str, Document] = {}  # The result of the last search.
        self._problems: dict[str, None] = {}
        self._reported = 0
        claimed = other_agents_claims(self.paths)
        self._trusted = [claim.file for claim in claimed if self.trust or saved_trust_decision(claim, self.paths)]
        self.warnings = [claim.skipped for claim in claimed if claim.file not in self._trusted]

    @property
    def skills(self) -> dict[str, Document]:
        """The result of the last search."""
        return self.find_skills() if self._skills is None else self._skills

    async def refresh(self) -> None:
        """Searches the folders again, and reports each problem once."""
        await asyncio.to_thread(lambda: (self.find_skills(), self.find_commands(), self.find_agents()))
        problems = list(self._problems)
        for problem in problems[self._reported :]:
            self.emit(Announced(problem, "warning"))
        self._reported = len(problems)

    def find_skills(self) -> dict[str, Document]:
        folders = [Path.home() / ".agents/skills", *self._configured_folders(), self.paths.home / "skills"]
        user_files = [*self._claude_skills(), *(found for folder in folders for found in _files_in(folder, "skills"))]
        self._skills = {skill.name: skill for skill in BUILT_IN} | self._load_all(user_files, "skills")
        return self._skills

    def find_commands(self) -> dict[str, Document]:
        folders = (Path.home() / ".claude/commands", self.paths.home / "commands")
        return self._load_all((found for folder in folders for found in _files_in(folder, "commands")), "commands")

    def find_agents(self) -> dict[str, Document]:
        folders = (Path.home() / ".claude/agents", self.paths.home / "agents")
        self.agents = self._load_all((found for folder in folders for found in _files_in(folder, "agents")), "agents")
        return self.agents

    def _configured_folders(self) -> Iterator[Path]:
        for name in self.settings.folders:
            if not os.path.isdir(folder := self.paths.project / os.path.expanduser(name)):
                self._problems[f"skills.folders: {folder} is not a folder. Mend the setting."] = None
            yield folder

    def _claude_skills(self) -> NamedFiles:
        folder = Path.home() / ".claude/skills"
        present = dict(_files_in(folder, "skills")) if self.settings.from_claude else {}
        for name in self.settings.from_claude:
            if name in present:
                yield name, present[name]
            else:
                self._problems[f"skills.fromClaude: {folder} has no skill {name}. Mend the setting."] = None

    def _load_all(self, user_files: Iterable[tuple[str, Path]], kind: str) -> dict[str, Document]:
        documents = [self._load(name, file, kind, is_users=True) for name, file in user_files]
        for folder in (*self._trusted, self.paths.project / ".tianshu" / kind):
            if folder.name == kind and folder.parent != self.paths.home:
                documents += [self._load(name, file, kind, is_users=False) for name, file in _files_in(folder, kind)]
        return {document.name: document for document in documents if document}

    def _load(self, name: str, file: Path, kind: str, *, is_users: bool) -> Document | None:
        try:
            status = file.stat()
            if (version := (file, status.st_mtime_ns, status.st_size)) not in self._parsed:
                # A symlink in a cloned project must not pull a secret into the prompt.
                if not (is_users or self.may_read(file.resolve())):
                    raise MalformedDocument("it is a secret, denied, or outside the project")
                self._parsed[version] = read_document(file, name, kind=kind)
            return self._parsed[version]
        except (MalformedDocument, OSError) as error:
            self._problems[f"Skipped {file}: {error.strerror if isinstance(error, OSError) else error}."] = None
            return None


def _files_in(folder: Path, kind: str, depth: int = _COMMAND_DEPTH) -> NamedFiles:
    for entry in _entries(folder):
        if _is_markdown(entry):
            if entry.name.lower() != "readme.md":
                yield entry.name[:-3], Path(entry)
        elif kind == "skills":
            inside = (file for file in _entries(entry.path) if file.name.lower() == "skill.md" and _is_markdown(file))
            yield from ((entry.name, Path(file)) for file in inside)
        elif depth > 1:
            yield from ((f"{entry.name}:{name}", file) for name, file in _files_in(Path(entry), kind, depth - 1))


def _entries(folder: Path | str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted((entry for entry in entries if entry.name[0] != "."), key=lambda entry: entry.name)
    except OSError:
        return []


def _is_markdown(entry: os.DirEntry[str]) -> bool:
    return entry.name.lower().endswith(".md") and os.path.isfile(entry)
