"""What a server offers. It is remembered between runs, so that a prompt can be scored without starting anything."""

import hashlib
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from tianshu_tui.base.atomic_write import write_private
from tianshu_tui.base.text import counted
from tianshu_tui.base.values import Value
from tianshu_tui.config.paths import Paths
from tianshu_tui.extensions.mcp.config import Definition
from tianshu_tui.policy.mcp import told_apart, tool_name
from tianshu_tui.protocol.entries import Json

FORMAT_VERSION = 1
FRESH_SECONDS = 24 * 3600


class ListedTool(Value):
    name: str  # The one that the model and rules use.
    given_name: str
    description: str
    input_schema: Json
    read_only: bool  # The server's own claim, on which no permission rests.


class ListedPrompt(Value):
    name: str
    description: str
    arguments: dict[str, bool]  # Whether each is required.


class Listing(Value):
    protocol: str
    shakes_hands: bool  # It speaks a version of the protocol that starts with `initialize`.
    instructions: str
    tools: tuple[ListedTool, ...]
    prompts: tuple[ListedPrompt, ...]
    resources: dict[str, str]  # Addresses and templates of addresses, each with a few words on it.

    @property
    def counts(self) -> str:
        kinds = {"tool": self.tools, "prompt": self.prompts, "resource": self.resources}
        return ", ".join(counted(len(items), kind) for kind, items in kinds.items() if items) or "nothing to offer"

    def tool(self, name: str) -> ListedTool | None:
        return next((tool for tool in self.tools if tool.name == name), None)


def tool_names(server: str, given_names: Sequence[str]) -> dict[str, str]:
    """Valid and distinct, whatever the order in which the server lists them."""
    names = {given: tool_name(server, given) for given in given_names}
    uses = Counter(names.values())
    return {
        given: name if uses[name] == 1 or name.endswith(f"__{given}") else told_apart(name, given)
        for given, name in names.items()
    }


class ListingFile:
    """One for each entry and project, because a server may offer other things elsewhere. Losing it is harmless."""

    def __init__(self, paths: Paths, definition: Definition) -> None:
        identity = definition.entry.model_copy(update={"timeout": 0, "pinned": False})
        digest = hashlib.sha256(ascii((definition.name, paths.project, identity)).encode()).hexdigest()[:16]
        self._path: Path = paths.home / "cache" / f"mcp-{FORMAT_VERSION}" / f"{digest}.json"

    @property
    def is_fresh(self) -> bool:
        with suppress(OSError):
            return time.time() - self._path.stat().st_mtime < FRESH_SECONDS
        return False

    def read(self) -> Listing | None:
        with suppress(OSError, ValueError):
            return msgspec.json.decode(self._path.read_bytes(), type=Listing)
        return None

    def write(self, text: str) -> None:
        with suppress(OSError):
            write_private(self._path, text.encode())
