"""Attaches the files that a prompt mentions with @, under the same hooks and policy as the model's own reads."""

import asyncio
import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from msgspec import Struct, field

from tianshu_tui.agent.gate import Call, Gate
from tianshu_tui.agent.journal import Journal
from tianshu_tui.agent.stopping import TurnStopped
from tianshu_tui.base.values import Value
from tianshu_tui.presentation.prompt_syntax import IMAGE_LABEL
from tianshu_tui.prompt.tokens import tokens_in
from tianshu_tui.protocol.entries import Entry, Image, Json, Notice, UserMessage
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.events import Announced
from tianshu_tui.protocol.ops import Prompt
from tianshu_tui.protocol.tools import CallContext, Output
from tianshu_tui.providers.catalog import Model
from tianshu_tui.providers.encoder import TOKENS_PER_IMAGE
from tianshu_tui.workspace.files.known_files import Files

WINDOW_SHARE = 0.25  # What the files of one prompt may fill.
_MAX_AT_SIGNS = 500
_LONGEST_PATH = 400
_CODE_BLOCK = re.compile(r"^ *```.*?(?:^ *```|\Z)", re.MULTILINE | re.DOTALL)
_AT_SIGN = re.compile(r"(?<![\w@/\\+%-])@(?=\S)", re.ASCII)
_DECORATOR = re.compile(r"[\w.]+(?:\(.*)?\n\s*(?:@.*\n\s*){0,9}(?:async |def |class |export )")
# A path may end before a space, before Chinese, or before punctuation that leads to no more of a name.
_END = re.compile(r"(?<=\S)(?![\w/]|[.-]+\w)", re.ASCII)
_LINES = re.compile(r'"?(?::|#L)([1-9]\d{0,8})-L?([1-9]\d{0,8})')


class Mention(Value):
    path: str
    offset: int = 1
    limit: int | None = None

    def __str__(self) -> str:
        return f"@{self.path}:{self.offset}-{self.offset + self.limit - 1}" if self.limit else f"@{self.path}"


def find_mentions(text: str, folder: Path) -> list[Mention]:
    """A mention names an existing path, and a folder needs a slash. If several paths fit, the longest wins."""
    text = _CODE_BLOCK.sub("", text)
    found = []
    for sign in islice(_AT_SIGN.finditer(text), _MAX_AT_SIGNS):
        rest = text[sign.end() : sign.end() + _LONGEST_PATH]
        if _DECORATOR.match(rest):
            continue
        line = rest.partition("\n")[0].removeprefix('"')
        if path := next((path for path in _candidate_paths(line) if _exists(path, folder)), None):
            lines = _LINES.match(line, len(path))
            first, last = sorted(map(int, lines.groups())) if lines else (1, 0)
            found.append(Mention(path, first, last - first + 1 or None))
    return list(dict.fromkeys(found))


def _candidate_paths(line: str) -> Iterator[str]:
    for end in reversed([match.start() for match in _END.finditer(line)]):
        if line[:end].strip("./") or line[end : end + 1].isspace() or end == len(line):
            yield line[:end]


def _exists(path: str, folder: Path) -> bool:
    try:
        full = os.path.join(folder, os.path.expanduser(path))
    except ValueError:
        return False
    return os.path.exists(full) and (not os.path.isdir(full) or "/" in path)


class _Attachments(Struct):
    room: int  # In tokens.
    images: list[Image] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)


class Mentions(Value):
    files: Files
    gate: Gate
    journal: Journal
    artifacts: Path

    async def resolve(self, prompt: Prompt, model: Model) -> tuple[list[Entry], list[Announced]]:
        """The message comes before its attachments, so that rewinding to before the message drops them too."""
        typed = prompt.text[: prompt.verbatim_from]
        attachments, announcements = _Attachments(int(model.context_window * WINDOW_SHARE)), []
        for name in dict.fromkeys(IMAGE_LABEL.findall(typed)):
            # History may bring back a prompt from another of this folder's sessions.
            if path := next(self.artifacts.parent.glob(f"*/{name}*.*g"), None):
                attachments.images.append(Image(str(path), f"image/{path.suffix[1:]}"))
            else:
                announcements.append(Announced(f"Image {name} is no longer kept. Paste it again.", "warning"))
        if "@" in typed:
            for mention in await asyncio.to_thread(find_mentions, typed, self.files.paths.launch):
                try:
                    output = await self._attach(mention, attachments)
                    announcements.append(Announced(f"Attached {mention} ({output.summary})."))
                except (ToolError, OSError) as error:
                    problem = f"{mention} is not attached. {error}"
                    attachments.entries.append(Notice("mention", problem))
                    announcements.append(Announced(problem, "warning"))
        if attachments.images and not model.takes_images:
            problem = f"{model.name} takes no images, so it sees none. /model picks another."
            announcements.append(Announced(problem, "warning"))
        message = UserMessage(prompt.text, tuple(attachments.images), prompt.automatic, prompt.command)
        return [message, *attachments.entries], announcements

    async def _attach(self, mention: Mention, attachments: _Attachments) -> Output:
        path = self.files.private.machines_own(mention.path) if self.files.private else mention.path
        tool = "ls" if self.files.resolve(path).is_dir() else "read_file"
        arguments: Json = {"path": path}
        if tool == "read_file":  # With an offset, a large file gives its text and not an outline.
            arguments |= {"offset": mention.offset} | ({"limit": mention.limit} if mention.limit else {})
        call_id = f"mention-{os.urandom(4).hex()}"
        admission = await self.gate.admit(Call(call_id, tool, arguments, self.gate.toolbox.plan(tool, arguments)))
        action, ruling = admission.call.action, admission.ruling
        if ruling.stops_turn:
            raise TurnStopped("interrupted")
        attachments.entries += [ruling.decision, *admission.notices]
        if not ruling.decision.allowed:
            raise ToolError(ruling.decision.reason)
        journal = self.journal
        output = await action.run(CallContext(call_id, journal.emit, self.artifacts, self.gate.permissions.may_read))
        if (tokens := tokens_in(output.text) + TOKENS_PER_IMAGE * len(output.images)) > attachments.room:
            raise ToolError(f"Its {tokens:,} tokens would crowd the context window. Mention fewer files, or lines.")
        attachments.room -= tokens
        attachments.images += output.images
        attachments.entries += [Notice(str(mention), f"{tool} output for {mention}:\n{output.text}"), *output.facts]
        return output
