"""A server's tools, prompts and resources. They are cached, so that a prompt can be scored without starting it."""

import hashlib
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from tianshu_tui.base.atomic_write import write_private
from tianshu_tui.base.text import pluralize
from tianshu_tui.base.values import Value
from tianshu_tui.config.paths import Paths
from tianshu_tui.extensions.mcp.config import ServerDefinition
from tianshu_tui.policy.mcp import tool_name, with_hash_suffix
from tianshu_tui.protocol.entries import Json

FORMAT_VERSION = 1
FRESH_SECONDS = 24 * 3600


class ListedTool(Value):
    name: str  # The name that the model and permission rules use.
    given_name: str  # The server's own name for it.
    description: str
    input_schema: Json
    read_only: bool  # The server's own claim. No permission depends on it.


class ListedPrompt(Value):
    name: str
    description: str
    arguments: dict[str, bool]  # Whether each is required.


class McpListing(Value):
    protocol: str
    shakes_hands: bool  # Whether its protocol version starts with an `initialize` handshake.
    instructions: str
    tools: tuple[ListedTool, ...]
    prompts: tuple[ListedPrompt, ...]
    resources: dict[str, str]  # Maps each URI or URI template to a short description.

    @property
    def counts(self) -> str:
        kinds = {"tool": self.tools, "prompt": self.prompts, "resource": self.resources}
        return ", ".join(pluralize(len(items), kind) for kind, items in kinds.items() if items) or "nothing to offer"

    def tool(self, name: str) -> ListedTool | None:
        return next((tool for tool in self.tools if tool.name == name), None)


def tool_names(server: str, given_names: Sequence[str]) -> dict[str, str]:
    """Maps the server's names to valid, unique ones, which do not depend on the order in which it lists them."""
    names = {given: tool_name(server, given) for given in given_names}
    uses = Counter(names.values())
    return {
        given: name if uses[name] == 1 or name.endswith(f"__{given}") else with_hash_suffix(name, given)
        for given, name in names.items()
    }


class ListingCache:
    """One file for each entry and project, since a server's tools may differ by project. Losing it is harmless."""

    def __init__(self, paths: Paths, definition: ServerDefinition) -> None:
        identity = definition.entry.model_copy(update={"timeout": 0, "pinned": False})
        digest = hashlib.sha256(ascii((definition.name, paths.project, identity)).encode()).hexdigest()[:16]
        self._path: Path = paths.home / "cache" / f"mcp-{FORMAT_VERSION}" / f"{digest}.json"

    @property
    def is_fresh(self) -> bool:
        with suppress(OSError):
            return time.time() - self._path.stat().st_mtime < FRESH_SECONDS
        return False

    def read(self) -> McpListing | None:
        with suppress(OSError, ValueError):
            return msgspec.json.decode(self._path.read_bytes(), type=McpListing)
        return None

    def write(self, text: str) -> None:
        with suppress(OSError):
            write_private(self._path, text.encode())
