"""The user's own subagents, which are Markdown files: what each may use, and how the model learns of them."""

from collections.abc import Callable, Mapping, Sequence

from tianshu_tui.base.values import Value
from tianshu_tui.extensions.documents import Document
from tianshu_tui.policy.rules import CLAUDE_TOOLS
from tianshu_tui.protocol.entries import Entry, Notice
from tianshu_tui.protocol.ops import Prompt
from tianshu_tui.subagents.inputs import KINDS, Kind

_TOPIC = "subagents"
_ALIASES = {theirs.lower(): ours for theirs, ours in CLAUDE_TOOLS.items()} | {"todowrite": "todo"}
# Naming the tool on the right covers the one on the left, which does the same job in another way.
_COVERED_BY = {"apply_patch": "edit_file", "job": "bash", "run_tests": "bash", "git": "bash", "ls": "glob"}

_CHEAP_SEARCH = (
    "delegate kind code_search runs on a much cheaper model. If a question takes more than one round of searching "
    "and reading, delegate it first, as one short order. The lines that come back are quoted from the files: "
    "do not read them again."
)


def may_use(definition: Document, tool: str) -> bool:
    def is_among(names: Sequence[str]) -> bool:
        ours = {_ALIASES.get(name.lower(), name.lower()).removesuffix("__*") for name in names}
        return bool(
            ours & {"*", tool.lower(), _COVERED_BY.get(tool), tool.lower().rpartition("__")[0] or None} - {None}
        )

    return (definition.tools is None or is_among(definition.tools)) and not is_among(definition.disallowed_tools)


def kind_of(definition: Document) -> Kind:
    """Returns the built-in kind whose place of work and permissions fit its tools."""
    if may_use(definition, "edit_file") or may_use(definition, "write_file"):
        return "patch_proposal"
    acts = may_use(definition, "bash") or any(name.startswith("mcp__") for name in definition.tools or ())
    return "verify" if acts else "review"


def usable(definitions: Mapping[str, Document]) -> dict[str, Document]:
    return {name: definition for name, definition in definitions.items() if name not in KINDS}


class SubagentNotices(Value):
    definitions: Callable[[], Mapping[str, Document]]
    search_is_cheap: Callable[[], bool]

    async def due(self, told: Mapping[str, str], _prompts: Sequence[Prompt], *, thorough: bool) -> list[Entry]:
        if not thorough:
            return []
        lines = [f"delegate kind {name}: {each.description}" for name, each in usable(self.definitions()).items()]
        if self.search_is_cheap():
            lines.append(_CHEAP_SEARCH)
        text = "\n".join(lines) or ("delegate has only its built-in kinds." if _TOPIC in told else "")
        return [Notice(_TOPIC, text)] if text and text != told.get(_TOPIC) else []
