"""The rows that stand for other blocks, which they hide until they are unfolded, and the row that ends a turn."""

from collections.abc import Callable, Sequence
from itertools import groupby

from tianshu_tui.presentation.calls import COMMAND_TOOLS, LOOKUP_TOOLS, count_calls
from tianshu_tui.presentation.status_text import PROOF_TONES, duration, headline
from tianshu_tui.protocol.entries import USER_COMMAND_TOOL, TurnJudged
from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.styles.palette import BOLD, DIM, PLAIN, TONES
from tianshu_tui.widgets.blocks import GUTTER, Block, Piece, ThinkingBlock
from tianshu_tui.widgets.cards import TodoCard, ToolCard
from tianshu_tui.widgets.keys import hint
from tianshu_tui.widgets.lines import Line, Span, clip, code_spans, indent, shorten, split_lines, width_of, wrap

MIN_FOLDED_BLOCKS = 3  # Hiding fewer would save no room.
MAX_NAMED = 6
_KEPT_TOOLS = (USER_COMMAND_TOOL, "ask_user", "plan_submit", "delegate", "team", "council_convene")


class Fold(Block):
    """It takes no rows until it hides something."""

    collapsible = True

    def __init__(self) -> None:
        super().__init__("")
        self._hidden: list[Block] = []

    @property
    def copied_text(self) -> str:
        return "\n\n".join(filter(None, (block.search_text.strip() for block in self._hidden)))

    def hide(self, blocks: Sequence[Block]) -> None:
        for block in blocks:
            block.folds += (self,)
        self._hidden += blocks
        self.set_source("")

    def split(self) -> Sequence[Piece]:
        return super().split() if self._hidden else []


class LookupsFold(Fold):
    """One row for neighbouring reads and searches, and the thinking between them. A failed one stays in view."""

    def __init__(self, first: ToolCard) -> None:
        super().__init__()
        self.gap_above, self.cards = first.gap_above, [first]

    def add(self, card: ToolCard, thoughts: Sequence[Block]) -> None:
        if len(self.cards) == 1:
            self.cards[0].set_gap(False)
            self.hide(self.cards)
        card.set_gap(False)
        self.cards.append(card)
        self.hide([*thoughts, card])

    def on_finished(self, card: ToolCard) -> None:
        if card.has_body:
            card.folds = ()
        self.set_source("")

    def lay_out(self, width: int) -> list[Line]:
        cards = [card for card in self.cards if not card.has_body]
        if not cards:
            return []
        for named in range(MAX_NAMED, 0, -1):
            spans = _name_lookups(cards, named, width // 2)
            if width_of(split_lines(spans)[0]) <= width - GUTTER:
                break
        glyph = next((card for card in cards if card.result is None), cards[0]).glyph
        return indent(wrap(spans, width - GUTTER), (f"{glyphs().unfolded} ", DIM) if self.expanded else glyph)


def _name_lookups(cards: Sequence[ToolCard], named: int, title_width: int) -> list[Span]:
    """Names up to `named` titles behind each verb."""
    spans: list[Span] = []
    verbs = list(dict.fromkeys(card.verb for card in cards))
    for verb, group in groupby(sorted(cards, key=lambda card: verbs.index(card.verb)), lambda card: card.verb):
        titles = list(dict.fromkeys(card.title for card in group))
        spans += [(f" {glyphs().dot} ", DIM), (f"{verb} ", BOLD)]
        spans += [(", ".join(shorten(title, title_width) for title in titles[:named]), PLAIN)]
        spans += [(f" and {len(titles) - named} more", DIM)] if titles[named:] else []
    return spans[1:]


class StepsFold(Fold):
    """One row for neighbouring steps of a finished turn. Only a turn's first such row names the key that unfolds."""

    def __init__(self, *, is_first: bool) -> None:
        super().__init__()
        self._is_first = is_first

    def lay_out(self, width: int) -> list[Line]:
        parts = count_calls((block.tool, block.title) for block in self._hidden if isinstance(block, ToolCard))
        parts += ["finished the todo list"] if any(isinstance(block, TodoCard) for block in self._hidden) else []
        text = ", ".join(parts) or "Thinking and remarks"
        text += f" {glyphs().dot} {hint('expand')} unfolds" if self._is_first and not self.expanded else ""
        glyph = glyphs().unfolded if self.expanded else glyphs().pointer
        return [clip([(f"{glyph} {text[0].upper()}{text[1:]}", DIM)], width)]


class ShownTurn:
    """A turn that has not ended yet. Its blocks begin at `index`, below its prompt."""

    def __init__(self, index: int, started_at: float) -> None:
        self.index, self.started_at = index, started_at
        self.cost = 0.0
        self.stays_open = False
        self.remarks: set[Block] = set()  # What the model said in passing, before a call.

    def folded(self, blocks: list[Block]) -> list[Block]:
        """Returns the blocks with a row in front of each run of hidden calls, so that the story keeps its order."""
        hidden = self._steps_to_hide(blocks)
        if self.stays_open or len(hidden) < MIN_FOLDED_BLOCKS:
            return blocks
        runs = [list(run) for _, run in groupby(blocks, lambda block: block in hidden or _is_lookup(block))]
        steps = [[block for block in run if block in hidden] for run in runs]
        # Thinking and remarks get no row of their own, unless there is nothing else.
        starts = [at for at, run in enumerate(steps) if any(isinstance(block, ToolCard) for block in run)]
        starts = starts or [next(at for at, run in enumerate(steps) if run)]
        folds = {at: StepsFold(is_first=at == starts[0]) for at in starts}
        fold, shown = folds[starts[0]], []
        for at, run in enumerate(runs):
            fold = folds.get(at, fold)
            shown += [fold, *run] if at in folds else run
            for block in run:
                if block in hidden:
                    (folds[starts[-1]] if isinstance(block, TodoCard) else fold).hide([block])
                elif type(block) is LookupsFold:
                    block.folds = (fold,)
                elif isinstance(block, ToolCard):
                    block.make_brief()
                    block.set_gap(True)
        return shown

    def _steps_to_hide(self, blocks: list[Block]) -> set[Block]:
        """Keeps the edits, the failures and the answers. The last command stays too, as it often proves the work."""
        hidden: set[Block] = set()
        last_command: Block | None = None
        for block in blocks:
            if isinstance(block, ToolCard):
                result = block.result
                last_command = block if block.tool in COMMAND_TOOLS else last_command
                if result and not result.diff and result.status == "ok" and block.tool not in _KEPT_TOOLS:
                    hidden.add(block)
            elif (
                isinstance(block, ThinkingBlock) or block in self.remarks or (type(block) is TodoCard and block.is_done)
            ):
                hidden.add(block)
        return hidden - {last_command}


def _is_lookup(block: Block) -> bool:
    """Lookups that share a row have to stay in one run, even where a failed one stands between them."""
    return type(block) is LookupsFold or (isinstance(block, ToolCard) and block.tool in LOOKUP_TOOLS)


class TurnFooter(Block):
    """A turn's time and cost, and whether checks verified its changes."""

    def __init__(self, seconds: float, cost: float, format_money: Callable[[float], str]) -> None:
        super().__init__("")
        self._seconds, self._cost, self._format_money = seconds, cost, format_money
        self._style = DIM

    def show_verdict(self, judged: TurnJudged) -> None:
        self._style = TONES[PROOF_TONES[judged.verdict]]
        self.set_source(headline(judged))

    def split(self) -> Sequence[Piece]:
        return super().split() if self.source or self._seconds >= 1 or self._cost else []

    def lay_out(self, width: int) -> list[Line]:
        figures = [f"Took {duration(self._seconds)}"] if self._seconds >= 1 else []
        figures += [self._format_money(self._cost)] if self._cost else []
        spans = code_spans(self.source and f"{self.source} ", self._style)
        spans.append((f" {glyphs().dot} ".join(figures), DIM))
        return indent(wrap(spans, width - GUTTER), (f"{glyphs().info} ", self._style))
