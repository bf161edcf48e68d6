"""Exports a session as Markdown: what was said and done, without the context that only the model needs."""

import re
from collections.abc import Iterable

from tianshu_tui.base.text import escape_controls, pluralize
from tianshu_tui.presentation.session_list import last_used
from tianshu_tui.presentation.status_text import headline
from tianshu_tui.protocol.entries import Compacted, Entry, Reply, ToolResult, TurnEnded, UserMessage
from tianshu_tui.protocol.sessions import SessionSummary


def to_markdown(session: SessionSummary, entries: Iterable[Entry]) -> str:
    facts = [f"Session {session.id}", last_used(session), session.model, pluralize(session.turns, "turn")]
    blocks = [f"# {session.title}", " · ".join(filter(None, facts))]
    last_speaker = ""
    for entry in entries:
        if not (text := _block(entry).strip("\n")):
            continue
        speaker = "You" if isinstance(entry, UserMessage) else "Tianshu"
        if speaker != last_speaker:
            blocks.append(f"## {speaker}")
        last_speaker = speaker
        blocks.append(text)
    return escape_controls("\n\n".join(blocks)) + "\n"


def markdown_blocks(entries: Iterable[Entry]) -> list[str]:
    return [text for entry in entries if (text := _block(entry).strip("\n"))]


def _block(entry: Entry) -> str:
    match entry:
        case UserMessage():
            return "\n".join(f"> {line}".rstrip() for line in entry.shown.split("\n"))
        case Reply():
            return entry.text
        case ToolResult():
            return _tool_block(entry)
        case Compacted():
            return f"*{headline(entry)}*"
        case TurnEnded() if entry.outcome != "done":
            return f"*{entry.reason or 'Stopped.'}*"
    return ""


def _tool_block(result: ToolResult) -> str:
    """What a tool read or printed is left out, as an export is often shared."""
    outcome = result.summary or result.status
    if "\n" in result.title:
        return f"**{result.tool}** · {outcome}\n\n{_fenced(result.title)}"
    marks = _backticks(result.title, 1)
    padding = " " * (len(marks) > 1)
    title = result.title and f" {marks}{padding}{result.title}{padding}{marks}"
    return f"**{result.tool}**{title} · {outcome}\n\n{result.diff and _fenced(result.diff, 'diff')}"


def _fenced(text: str, language: str = "") -> str:
    fence = _backticks(text, 3)
    return "\n".join([fence + language, text.removesuffix("\n"), fence])


def _backticks(text: str, minimum: int) -> str:
    """Returns a run of backticks that is longer than any in the text."""
    return "`" * max([minimum, *(len(run) + 1 for run in re.findall("`+", text))])
