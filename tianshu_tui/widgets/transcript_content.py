"""Turns events into the transcript's blocks, in the same way whether they are live or read from the log."""

from collections.abc import Iterator
from itertools import islice, takewhile
from time import monotonic

from tianshu_tui.base.money import money
from tianshu_tui.base.text import pluralize
from tianshu_tui.presentation.calls import COMMAND_TOOLS, LOOKUP_TOOLS
from tianshu_tui.presentation.status_text import headline
from tianshu_tui.protocol.entries import (
    Compacted,
    Entry,
    GoalChanged,
    Notice,
    PlanAccepted,
    Reply,
    Spent,
    Todo,
    TodoList,
    ToolResult,
    TurnEnded,
    TurnJudged,
    UserMessage,
)
from tianshu_tui.protocol.events import (
    Announced,
    Event,
    FileStreamed,
    RetryScheduled,
    SessionGlimpsed,
    SessionOpened,
    StatusChanged,
    TextStreamed,
    ThinkingStreamed,
    ToolProgressed,
    ToolStarted,
)
from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.styles.palette import ACCENT, BAD, BOLD, DIM, KEY, PLAIN, TONES, WARNING
from tianshu_tui.widgets.answer import AnswerBlock
from tianshu_tui.widgets.blocks import (
    Block,
    CommandOutputBlock,
    CompactionBlock,
    NoticeBlock,
    PromptBlock,
    TextBlock,
    ThinkingBlock,
    VerbatimBlock,
)
from tianshu_tui.widgets.cards import TodoCard, ToolCard, WelcomeBanner
from tianshu_tui.widgets.folds import LookupsFold, ShownTurn, TurnFooter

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
_REPORTS = ("review", "council")
MAX_REMARK = 400  # What the model says before a call may be a part of its answer, if it is longer than this.


class TranscriptContent:
    """The list of blocks. Nothing is laid out here, so even a long history loads quickly."""

    def __init__(self, currency: str = "USD") -> None:
        self.blocks: list[Block] = []
        self._thought: ThinkingBlock | None = None
        self._answer: AnswerBlock | None = None
        self._running: dict[str, ToolCard] = {}
        self._echo: Block | None = None
        self.turn: ShownTurn | None = None  # The turn that has not ended yet.
        self._command: ToolCard | None = None  # The turn's latest call, if that is a command.
        self._lookups: LookupsFold | None = None
        self._todos: TodoCard | None = None
        self._draft: ToolCard | None = None  # The file that the model is still writing out.
        self._footer: TurnFooter | None = None
        # A running command's card stays last, above its terminal. Subagents' diffs would push their card out of view.
        self._kept_last: ToolCard | None = None
        self._logged_seconds: Iterator[float] | None = None  # While the log is read, it gives each turn's time.
        self.currency = currency

    @property
    def last_answer(self) -> str:
        return next((block.source for block in reversed(self.blocks) if isinstance(block, AnswerBlock)), "")

    def add(self, event: Event) -> None:
        match event:
            case TextStreamed(text):
                self._stream_answer(text)
            case ThinkingStreamed(text):
                self._stream_thought(text)
            case Reply():
                self._finish_reply(event)
            case ToolResult():
                self._finish_call(event)
            case UserMessage():
                self._add_prompt(event)
            case TurnEnded():
                self._end_turn(event)
            case ToolStarted(call_id, tool, title) if tool != "todo":
                card = self._running[call_id] = self._add_card(tool, title)
                if tool in (*_SUBAGENT_TOOLS, *COMMAND_TOOLS):
                    self._kept_last = self._kept_last or card
            case FileStreamed(title, lines):
                self._stream_file(title, lines)
            case ToolProgressed(call_id, text) if call_id in self._running:
                self._running[call_id].show_progress(text)
            case TodoList(items):
                self._update_todos(items)
            case PlanAccepted(text=text) if text:
                self._add_markdown(text)
            case Spent(usage=usage) if self.turn:
                self.turn.cost += usage.cost_usd
            case StatusChanged(currency=currency):
                self.currency = currency
            case TurnJudged():
                (self._footer or self._add_footer(0, 0)).show_verdict(event)
            case GoalChanged() if headline(event):
                self._announce(Announced(headline(event)))
            case RetryScheduled():
                self._drop_stream()
            case Announced(text, is_markdown=True):
                self._add_markdown(text)
            case Announced():
                self._announce(event)
            case Compacted():
                self._append(CompactionBlock(headline(event), event.summary))
            case SessionOpened(_, folder, history):
                self._reset([WelcomeBanner(folder)], history, event.turn_seconds)
            case SessionGlimpsed(history):
                self._reset([], history, ())

    def _reset(self, blocks: list[Block], history: tuple[Entry, ...], turn_seconds: tuple[float, ...]) -> None:
        self._thought = self._answer = self._echo = self._draft = self._kept_last = None
        self.turn = self._lookups = self._todos = self._footer = self._command = None
        self.blocks, self._running, self._logged_seconds = blocks, {}, iter(turn_seconds)
        for entry in history:
            if not isinstance(entry, Notice):
                self.add(entry)
            elif entry.topic in _REPORTS:
                self.echo(f"/{entry.topic}")
                self.add(Announced(entry.text.partition("\n")[2], "output", is_markdown=entry.topic == "council"))
        self._logged_seconds = None

    def _append(self, block: Block) -> None:
        if self._kept_last is None:
            self.blocks.append(block)
        else:
            self.blocks.insert(-1, block)
            self._kept_last.set_gap(True)

    @property
    def _last(self) -> Block | None:
        """The block that the next one will follow."""
        count = len(self.blocks) - bool(self._kept_last)
        return self.blocks[count - 1] if count else None

    def echo(self, command: str) -> None:
        self._echo = TextBlock(command, (glyphs().user, KEY), BOLD)
        self._append(self._echo)

    def _add_prompt(self, message: UserMessage) -> None:
        echo, self._echo, self._footer = self._echo, None, None
        if message.automatic:
            self._announce(Announced(message.text))
        else:
            self._append(PromptBlock(message.shown))
        # The prompt takes the place of its echo as a command. What the command printed is then on its own.
        if echo and echo.source == message.shown:
            self.blocks[self.blocks.index(echo) + 1].set_gap(True)
            self._remove(echo)
        if self.turn is None:
            self.turn = ShownTurn(len(self.blocks), monotonic())

    def _add_markdown(self, text: str) -> None:
        self._append(answer := AnswerBlock(text))
        answer.finish()

    def _add_footer(self, seconds: float, cost: float) -> TurnFooter:
        self._append(footer := TurnFooter(seconds, cost, self._format_money))
        return footer

    def _format_money(self, amount: float) -> str:
        return money(amount, self.currency)

    def _update_todos(self, todos: tuple[Todo, ...]) -> None:
        """A turn has one card for the list, which stays where it first appeared."""
        if self._todos is None and todos:
            self._todos = TodoCard("")
            self._append(self._todos)
        if self._todos and todos:
            self._todos.update(todos)
        elif self._todos:
            self._remove(self._todos)
            self._todos = None

    def _stream_file(self, path: str, lines: int) -> None:
        self._draft = self._draft or self._add_card("write_file", path)
        self._draft.title = path
        self._draft.show_progress(f"{pluralize(lines, 'line')} so far")

    def _stream_answer(self, text: str) -> None:
        if self._answer is None:
            self._answer = AnswerBlock("")
            self._append(self._answer)
        self._answer.set_source(self._answer.source + text)

    def _stream_thought(self, text: str) -> None:
        if self._thought is None:
            self._thought = ThinkingBlock("")
            self._append(self._thought)
        self._thought.set_source(self._thought.source + text)

    def _finish_reply(self, reply: Reply) -> None:
        streamed = (self._thought.source if self._thought else "", self._answer.source if self._answer else "")
        if streamed != (reply.thinking, reply.text):
            self._drop_stream()
            if reply.thinking:
                self._stream_thought(reply.thinking)
            if reply.text:
                self._stream_answer(reply.text)
        if self.turn:
            self.turn.cost += reply.usage.cost_usd
            if self._answer and reply.calls and len(reply.text) <= MAX_REMARK:
                self.turn.remarks.add(self._answer)
        self._close_stream()
        if reply.stop in _STOP_WARNINGS:
            self._announce(Announced(_STOP_WARNINGS[reply.stop], "warning"))

    def _close_stream(self) -> None:
        if self._answer:
            self._answer.finish()
        if self._draft:
            self._remove(self._draft)
        self._thought = self._answer = self._draft = None

    def _drop_stream(self) -> None:
        for block in filter(None, (self._thought, self._answer, self._draft)):
            self._remove(block)
        self._thought = self._answer = self._draft = None

    def _remove(self, block: Block) -> None:
        del self.blocks[next(index for index in reversed(range(len(self.blocks))) if self.blocks[index] is block)]

    def _add_card(self, tool: str, title: str) -> ToolCard:
        card, above = ToolCard(tool, title), self._last
        if self._command and self.turn:
            self._command.make_brief()
        self._command = card if tool in COMMAND_TOOLS else None
        card.gap_above = not isinstance(above, ToolCard) or above.has_body
        if tool in LOOKUP_TOOLS and self._kept_last is None:
            self._fold_lookup(card)
        self._append(card)
        return card

    def _fold_lookup(self, card: ToolCard) -> None:
        thoughts = list(takewhile(lambda block: isinstance(block, ThinkingBlock), reversed(self.blocks)))
        above = next(islice(reversed(self.blocks), len(thoughts), None), None)
        if self._lookups and above is (last := self._lookups.cards[-1]) and not last.has_body:
            self._lookups.add(card, thoughts[::-1])
        else:
            self._lookups = LookupsFold(card)
            self._append(self._lookups)

    def _finish_call(self, result: ToolResult) -> None:
        if result.tool == "todo" and result.status == "ok":
            return  # The list's own card shows the change.
        card = self._running.pop(result.call_id, None) or self._add_card(result.tool, result.title)
        card.finish(result)
        if card is self._kept_last:
            self._kept_last = None
        for fold in card.folds:
            if isinstance(fold, LookupsFold):
                fold.on_finished(card)

    def _end_turn(self, ending: TurnEnded) -> None:
        self._close_stream()
        turn, self.turn = self.turn, None
        self._kept_last = self._todos = self._lookups = self._command = None
        if turn and ending.outcome == "done":
            self.blocks[turn.index :] = turn.folded(self.blocks[turn.index :])
        if ending.outcome == "interrupted":
            self._append(NoticeBlock(ending.reason or "Stopped.", (glyphs().interrupted, WARNING), DIM))
        elif ending.outcome != "done":
            reason = ending.reason or _OUTCOME_MESSAGES[ending.outcome]
            self._announce(Announced(reason, "error" if ending.outcome == "error" else "warning"))
        seconds = next(self._logged_seconds, 0.0) if self._logged_seconds else turn and monotonic() - turn.started_at
        self._footer = self._add_footer(seconds or 0.0, turn.cost if turn else 0.0)

    def _announce(self, notice: Announced) -> None:
        glyph, style = {
            "output": ((" ", PLAIN), PLAIN),
            "info": ((glyphs().info, ACCENT), DIM),
            "warning": ((glyphs().warning, WARNING), WARNING),
            "error": ((glyphs().error, BAD), BAD),
        }[notice.level]
        kind = VerbatimBlock if notice.is_verbatim else CommandOutputBlock if notice.level == "output" else NoticeBlock
        block = kind(notice.text, glyph, style, [style + TONES[tone] for tone in notice.tones])
        block.gap_above = self._echo is None or self._last is not self._echo
        self._append(block)
