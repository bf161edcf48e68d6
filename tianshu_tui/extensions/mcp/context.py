"""What MCP servers need from the rest of the program, and the expansion of variables in their entries."""

import os
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from tianshu_tui.base.atomic_write import make_private_folder
from tianshu_tui.base.masking import Masker
from tianshu_tui.base.values import Value
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.config.paths import Paths, project_variables, slug
from tianshu_tui.config.programs import trusted_environment
from tianshu_tui.extensions.mcp.config import ServerEntry, user_file
from tianshu_tui.extensions.mcp.errors import ServerError
from tianshu_tui.protocol.events import Emit
from tianshu_tui.protocol.interfaces import Asker

_VARIABLE = re.compile(r"\$(?:\{(?:env:)?([A-Za-z_]\w*)(?::-([^}]*))?\}|([A-Za-z_]\w*))", re.ASCII)
_OPTION = re.compile(r"(--[\w-]+=)(.*)")
_DOTTED = re.compile(r"\.\.?($|[/\\])")
_SECRET_NAME = re.compile(r"(token|key|secret|password|authorization)$", re.IGNORECASE)


class McpContext(Value):
    paths: Paths
    credentials: Credentials
    masker: Masker
    hidden_variables: Collection[str]  # The variables that hold providers' keys.
    asker: Asker
    emit: Emit
    open_browser: Callable[[str], None]

    def environment(self) -> dict[str, str]:
        return {name: value for name, value in os.environ.items() if name not in self.hidden_variables}

    def resolved(self, entry: ServerEntry) -> ServerEntry:
        """Expands the entry's variables. The secrets among them are masked from now on."""
        texts = {name: getattr(entry, name) for name in ("command", "args", "env", "cwd", "url", "headers")}
        oauth = entry.oauth.model_copy(update=self._expand(dict(entry.oauth)))
        return entry.model_copy(update={**self._expand(texts), "oauth": oauth})

    def with_working_folder(self, entry: ServerEntry, file: Path) -> ServerEntry:
        """Sets the working folder and PATH of a resolved entry that was defined in `file`.

        The user's own server starts outside the project, where `npx X` or `python -m X` would run the project's code.
        """
        if entry.transport != "stdio":
            return entry
        project, is_users = self.paths.project, file == user_file(self.paths)
        path = {"PATH": trusted_environment()["PATH"]} if is_users else {}
        env = {**project_variables(project), **path, **entry.env}
        if entry.cwd or not is_users:
            return entry.model_copy(update={"env": env, "cwd": str(project / os.path.expanduser(entry.cwd))})
        make_private_folder(folder := self.paths.home / "servers" / slug(project))
        command, *args = map(self._resolve_path, entry.words)
        return entry.model_copy(update={"env": env, "command": command, "args": tuple(args), "cwd": str(folder)})

    def _resolve_path(self, word: str) -> str:
        """Resolves `.` and `./docs` against the project. A relative file is refused, since it could be project code."""
        option, name = match.groups() if (match := _OPTION.fullmatch(word)) else ("", word)
        path, is_dotted = self.paths.project / name, bool(_DOTTED.match(name))
        if is_dotted and os.path.isdir(path):
            return f"{option}{path}"
        if is_dotted or (path.suffix and not os.path.isabs(name) and os.path.isfile(path)):
            advice = f"Write its whole path or, if you mean that, ${{workspaceFolder}}/{name.removeprefix('./')}"
            raise ServerError(f"{name} would be a file of whichever project is open. {advice}.")
        return word

    def _expand(self, value: Any, name: str = "") -> Any:
        if isinstance(value, dict):
            return {key: self._expand(item, key) for key, item in value.items()}
        if isinstance(value, tuple):
            return tuple(map(self._expand, value))
        return self._mask_if_secret(name, _VARIABLE.sub(self._value_of, value)) if isinstance(value, str) else value

    def _value_of(self, match: re.Match[str]) -> str:
        name, default, is_bare = match[1] or match[3], match[2], bool(match[3])
        if name in self.hidden_variables:
            raise ServerError(f"${name} holds a provider's key, which no server gets. Give it a key of its own.")
        project = self.paths.project
        editor_variables = {"workspaceFolder": str(project), "userHome": str(Path.home())}
        if value := project_variables(project).get(name) or os.environ.get(name) or editor_variables.get(name):
            return self._mask_if_secret(name, value)
        if default is not None or name in os.environ:
            return default or ""
        if is_bare and not name.isupper():
            return match[0]  # It is probably part of a password or a script.
        raise ServerError(f"${name} is not set. Export it, and start again.")

    def _mask_if_secret(self, name: str, value: str) -> str:
        if _SECRET_NAME.search(name) and not value.startswith(("/", "~", ".")):
            self.masker.add_key(name, re.sub(r"^(Bearer|Basic|token) ", "", value, flags=re.IGNORECASE))
        return value
