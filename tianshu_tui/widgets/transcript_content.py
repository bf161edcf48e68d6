"""Turns events into the transcript's blocks, in the same way whether they are live or read from the log."""

from tianshu_tui.presentation.status_text import PROOF_TONES, headline
from tianshu_tui.protocol.entries import (
    Compacted,
    Entry,
    GoalChanged,
    Notice,
    Reply,
    TodoList,
    ToolResult,
    TurnEnded,
    TurnJudged,
    UserMessage,
)
from tianshu_tui.protocol.events import (
    Announced,
    Event,
    RetryScheduled,
    SessionGlimpsed,
    SessionOpened,
    TextStreamed,
    ThinkingStreamed,
    ToolProgressed,
    ToolStarted,
)
from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.styles.palette import ACCENT, BAD, BOLD, DIM, KEY, PLAIN, TONES, WARNING
from tianshu_tui.widgets.answer import AnswerBlock
from tianshu_tui.widgets.blocks import Block, CommandOutputBlock, CompactionBlock, TextBlock, ThinkingBlock
from tianshu_tui.widgets.cards import TodoCard, ToolCard, WelcomeBanner

_STOP_WARNINGS = {
    "output_limit": "The answer reached the model's output limit.",
    "filtered": "The provider's content filter stopped the answer.",
}
_OUTCOME_MESSAGES = {
    "error": "The turn failed.",
    "unfinished": "The turn ended with work left to do.",
    "out_of_budget": "The budget is spent.",
}
_SUBAGENT_TOOLS = ("delegate", "team", "council_convene")


class TranscriptContent:
    """The list of blocks. Nothing is laid out here, so even a long history loads quickly."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self._thought: ThinkingBlock | None = None
        self._answer: AnswerBlock | None = None
        self._running: dict[str, ToolCard] = {}
        self._echo: Block | None = None
        self._subagent_call = ""

    @property
    def last_answer(self) -> str:
        return next((block.source for block in reversed(self.blocks) if isinstance(block, AnswerBlock)), "")

    def add(self, event: Event) -> None:
        """Keeps the card of running subagents last, because their diffs would push it out of view."""
        if isinstance(event, ToolStarted) and event.tool in _SUBAGENT_TOOLS:
            self._subagent_call = event.call_id
        self._add(event)
        if (card := self._running.get(self._subagent_call)) and self.blocks[-1] is not card:
            self._remove(card)
            card.gap_above = True
            self.blocks.append(card)

    def _add(self, event: Event) -> None:
        match event:
            case TextStreamed(text):
                self._stream_answer(text)
            case ThinkingStreamed(text):
                self._stream_thought(text)
            case Reply():
                self._finish_reply(event)
            case ToolResult():
                self._finish_call(event)
            case ToolStarted(call_id, tool, title):
                self._running[call_id] = self._add_card(tool, title)
            case ToolProgressed(call_id, text) if call_id in self._running:
                self._running[call_id].show_progress(text)
            case UserMessage(text, automatic=True):
                self._announce(Announced(text))
            case UserMessage(text):
                self._add_prompt(text)
            case TodoList(items) if items:
                self.blocks.append(TodoCard(event))
            case TurnEnded():
                self._end_turn(event)
            case TurnJudged():
                self._announce(Announced(headline(event), tones=(PROOF_TONES[event.verdict],)))
            case GoalChanged() if headline(event):
                self._announce(Announced(headline(event)))
            case RetryScheduled():
                self._drop_stream()
            case Announced(text, is_markdown=True):
                self.blocks.append(answer := AnswerBlock(text))
                answer.finish()
            case Announced():
                self._announce(event)
            case Compacted():
                self.blocks.append(CompactionBlock(headline(event), event.summary))
            case SessionOpened(_, folder, history):
                self._reset([WelcomeBanner(folder)], history)
            case SessionGlimpsed(history):
                self._reset([], history)

    def _reset(self, blocks: list[Block], history: tuple[Entry, ...]) -> None:
        self._thought, self._answer, self._echo, self._running = None, None, None, {}
        self.blocks = blocks
        for entry in history:
            self.add(entry)
            if isinstance(entry, Notice) and entry.topic in ("review", "council"):
                shown = entry.text.partition("\n")[2]
                self.add(Announced(shown, "output", is_markdown=entry.topic == "council"))

    def echo(self, command: str) -> None:
        self._echo = TextBlock(command, (glyphs().user, KEY), BOLD)
        self.blocks.append(self._echo)

    def _add_prompt(self, text: str) -> None:
        # A prompt that starts with a path was echoed as a command, and so was /goal.
        # Both come back as a user message, which replaces the echo.
        if self._echo and text in (self._echo.source, self._echo.source.removeprefix("/goal").strip()):
            self._remove(self._echo)
        self._echo = None
        self.blocks.append(TextBlock(text, (glyphs().user, KEY), BOLD))

    def _stream_answer(self, text: str) -> None:
        if self._answer is None:
            self._answer = AnswerBlock("")
            self.blocks.append(self._answer)
        self._answer.set_source(self._answer.source + text)

    def _stream_thought(self, text: str) -> None:
        if self._thought is None:
            self._thought = ThinkingBlock("")
            self.blocks.append(self._thought)
        self._thought.set_source(self._thought.source + text)

    def _finish_reply(self, reply: Reply) -> None:
        streamed = (self._thought.source if self._thought else "", self._answer.source if self._answer else "")
        if streamed != (reply.thinking, reply.text):
            self._drop_stream()
            if reply.thinking:
                self._stream_thought(reply.thinking)
            if reply.text:
                self._stream_answer(reply.text)
        self._close_stream()
        if reply.stop in _STOP_WARNINGS:
            self._announce(Announced(_STOP_WARNINGS[reply.stop], "warning"))

    def _close_stream(self) -> None:
        if self._answer:
            self._answer.finish()
        self._thought = self._answer = None

    def _drop_stream(self) -> None:
        for block in filter(None, (self._thought, self._answer)):
            self._remove(block)
        self._thought = self._answer = None

    def _remove(self, block: Block) -> None:
        del self.blocks[next(index for index in reversed(range(len(self.blocks))) if self.blocks[index] is block)]

    def _add_card(self, tool: str, title: str) -> ToolCard:
        card = ToolCard(tool, title)
        above = self.blocks[-1] if self.blocks else None
        card.gap_above = not isinstance(above, ToolCard) or above.has_body
        self.blocks.append(card)
        return card

    def _finish_call(self, result: ToolResult) -> None:
        card = self._running.pop(result.call_id, None) or self._add_card(result.tool, result.title)
        card.finish(result)
        if result.tool == "todo" and result.status == "ok":
            self._remove(card)  # The todo list's own card follows.

    def _end_turn(self, ending: TurnEnded) -> None:
        self._close_stream()
        self._subagent_call = ""
        if ending.outcome == "interrupted":
            self.blocks.append(TextBlock(ending.reason or "Stopped.", (glyphs().interrupted, WARNING), DIM))
        elif ending.outcome != "done":
            reason = ending.reason or _OUTCOME_MESSAGES[ending.outcome]
            self._announce(Announced(reason, "error" if ending.outcome == "error" else "warning"))

    def _announce(self, notice: Announced) -> None:
        glyph, style = {
            "output": ((" ", PLAIN), PLAIN),
            "info": ((glyphs().info, ACCENT), DIM),
            "warning": ((glyphs().warning, WARNING), WARNING),
            "error": ((glyphs().error, BAD), BAD),
        }[notice.level]
        kind = CommandOutputBlock if notice.level == "output" else TextBlock
        block = kind(notice.text, glyph, style, [style + TONES[tone] for tone in notice.tones])
        block.gap_above = not self.blocks or self.blocks[-1] is not self._echo
        self.blocks.append(block)
