"""Connects a session to memory: records what the session did, and tells the model what is remembered."""

import asyncio
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tianshu_tui.base.masking import Masker
from tianshu_tui.base.text import join_limited, one_line
from tianshu_tui.config.settings import Settings
from tianshu_tui.knowledge.memory.facts import MAX_CHARACTERS, MAX_FILES, Fact, FactStore, version_of
from tianshu_tui.knowledge.memory.notebook import Notebook
from tianshu_tui.knowledge.memory.other_sessions import OtherSessions
from tianshu_tui.knowledge.memory.recall import relevant_facts
from tianshu_tui.knowledge.memory.redaction import redact
from tianshu_tui.prompt.tokens import estimate_tokens
from tianshu_tui.protocol.entries import Compacted, Entry, FilesChanged, FileSeen, Notice
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.ops import Prompt
from tianshu_tui.rewind.checkpoints.versions import unescape_path
from tianshu_tui.session.log import SessionLog
from tianshu_tui.workspace.files.known_files import Files

RECALL_TOKENS = 500  # For one prompt.
RECALLED_FACTS = 5
FACTS_PER_SUMMARY = 10

_OTHER_SESSIONS_TOPIC = "other sessions"
_MARKED_FACT = re.compile(r"^[\W\d_]*Fact[*_]*[:：][*_]*(.+)", re.MULTILINE | re.IGNORECASE)
_PATH = re.compile(r"[\w./-]*\w", re.ASCII)


def is_enabled(settings: Settings) -> bool:
    return settings.agent.cross_session_enabled and os.environ.get("TIANSHU_NO_CROSS_SESSION") != "1"


@dataclass
class Memory:
    log: SessionLog
    files: Files
    may_read: Callable[[Path], bool]
    masker: Masker
    warn: Callable[[str], None]

    def __post_init__(self) -> None:
        self.facts = FactStore(self.files.paths.sessions / "knowledge" / "memory.jsonl")
        self.notebook = Notebook(self.files.paths.project)
        self._other_sessions = OtherSessions(self.files.paths, self.log.id)
        self._touched: set[str] = set()
        self._changed: dict[str, None] = {}
        self._in_context: set[str] = set()  # Facts that the model has itself just stated.
        self._is_new = not self.log.records

    def apply(self, event: Entry) -> None:
        """Gets only the entries that are logged while the session is open."""
        match event:
            case FileSeen():
                self._touched.add(event.path)
            case FilesChanged(by="tool" | "command"):
                paths = [unescape_path(change.path) for change in event.changes]
                self._changed.update(dict.fromkeys(paths))
                self._touched.update(paths)
            case Compacted(method="summarized"):
                self._keep_facts_from(event.summary)

    def note_turn(self, since: int) -> None:
        """`since` is the log's head before the turn."""
        with self._warning_on_error():
            if (lines := self.notebook.lines_for(self.log.branch(since=since))) and self.may_read(self.notebook.path):
                self.notebook.add(lines)

    @contextmanager
    def syncing_notebook(self) -> Iterator[None]:
        before = Counter(self.notebook.lines_for(self.log.branch()))
        yield
        after = Counter(self.notebook.lines_for(self.log.branch()))
        with self._warning_on_error():
            self.notebook.remove(list((before - after).elements()))
            self.notebook.add(list((after - before).elements()))

    def fact(self, text: str, names: Sequence[str], source: Literal["remember", "summary", "user"]) -> Fact:
        """Builds a fact that depends on the files in `names` and those that its text mentions. Raises `ToolError`."""
        if not 0 < len(text := one_line(text)) <= MAX_CHARACTERS:
            raise ToolError(f"A fact takes 1 to {MAX_CHARACTERS} characters. State one thing, briefly.")
        if redact(self.masker.mask(text)) != text:
            raise ToolError("That seems to hold a secret, so it was not kept. Say where the value is, not what it is.")
        paths = dict.fromkeys(
            os.path.realpath(self.files.paths.launch / name) for name in (*names, *_PATH.findall(text))
        )
        kept = [path for path in paths if os.path.isfile(path) and self.may_read(Path(path))][:MAX_FILES]
        return Fact(os.urandom(3).hex(), text, {path: version_of(path) for path in kept}, source, 1)

    def keep(self, *new: Fact) -> None:
        """Stating a fact again confirms it for today's files."""
        texts = {fact.text.lower(): fact for fact in new}
        with self.facts.editing() as facts:
            facts[:] = [*(fact for fact in facts if fact.text.lower() not in texts), *texts.values()]
        self._in_context.update(fact.id for fact in new)

    def described(self, fact: Fact) -> str:
        if changed := fact.changed_files():
            return f"{fact.text} (stale: {self._format_paths(changed)} changed since)"
        return f"{fact.text} (from {self._format_paths(list(fact.files))})" if fact.files else fact.text

    async def due(self, sent: Mapping[str, str], prompts: Sequence[Prompt], *, thorough: bool) -> list[Entry]:
        entries: list[Entry] = []
        with self._warning_on_error():
            if self._is_new and self.may_read(self.notebook.path) and (tail := self.notebook.tail()):
                entries.append(Notice("notebook", "\n".join(["What earlier sessions were asked, and changed:", *tail])))
            self._is_new = False
            entries += self._other_session_notices(sent.get(_OTHER_SESSIONS_TOPIC))
            if prompts and self.facts.path.exists():
                entries += await asyncio.to_thread(self._recall, " ".join(prompt.text for prompt in prompts), sent)
        return entries

    def _recall(self, prompt: str, sent: Mapping[str, str]) -> list[Notice]:
        notices, left = [], RECALL_TOKENS
        for fact in relevant_facts(self.facts.all(), prompt)[:RECALLED_FACTS]:
            notice = Notice(f"fact:{fact.id}", f"Remembered: {self.described(fact)}")
            was_just_stated = fact.id in self._in_context and not fact.changed_files()
            is_known = was_just_stated or sent.get(notice.topic) == notice.text
            if not is_known and estimate_tokens(notice) <= left:
                notices.append(notice)
                left -= estimate_tokens(notice)
        return notices

    def _other_session_notices(self, sent: str | None) -> list[Notice]:
        self._other_sessions.publish(self._changed)
        found = self._other_sessions.changes_among(self._touched)
        text = " ".join(
            f"Session {name} is open too, and has changed {self._format_paths(found[name])}." for name in found
        )
        if text:
            self.warn(text)
        text = f"{text} Keep its changes." if text else "No other open session has changed your files."
        return [Notice(_OTHER_SESSIONS_TOPIC, text)] if text != sent and (found or sent) else []

    def _keep_facts_from(self, summary: str) -> None:
        self._in_context.clear()
        facts = []
        with self._warning_on_error():
            for text in _MARKED_FACT.findall(summary)[:FACTS_PER_SUMMARY]:
                with suppress(ToolError):
                    facts.append(self.fact(text, (), "summary"))
            if facts:
                self.keep(*facts)

    def _format_paths(self, paths: list[str]) -> str:
        return join_limited([self.files.label(Path(path)) for path in paths])

    @contextmanager
    def _warning_on_error(self) -> Iterator[None]:
        """A failure of memory must not fail the turn."""
        try:
            yield
        except OSError as error:
            self.warn(f"Memory is incomplete: {error}. Mend that, or set agent.crossSessionEnabled to false.")
