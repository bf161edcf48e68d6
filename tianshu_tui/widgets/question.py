"""The dialog that asks a question, with numbered choices, a typed answer, or both."""

from dataclasses import dataclass

from textual import events
from textual.message import Message

from tianshu_tui.protocol.events import QuestionAsked
from tianshu_tui.protocol.ops import Answer
from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.styles.palette import DIM, KEY, PLAIN
from tianshu_tui.widgets.dialog import Dialog
from tianshu_tui.widgets.field import LineInput
from tianshu_tui.widgets.keys import Hints, hint, keys_of
from tianshu_tui.widgets.lines import Line, indent, wrap
from tianshu_tui.widgets.prompt import PromptBox

NUMBER_KEYS = "123456789"


class QuestionDialog(Dialog):
    """The rows are the choices and then, if an answer can be typed, the text field."""

    @dataclass
    class EditorWanted(Message):
        question: QuestionAsked

    def __init__(self, question: QuestionAsked, prompt: PromptBox) -> None:
        super().__init__(question.request_id, "Plan" if question.is_plan else "Question", prompt)
        self._lines: dict[int, list[Line]] = {}  # The plan as it is laid out, by width.
        self._question = question
        self._choices = question.choices
        self._can_type = question.typed != "never"
        self._field = LineInput(hidden=question.typed == "hidden")
        if question.default in self._choices:
            self._row = self._choices.index(question.default)
        else:
            self._row = len(self._choices) if self._can_type and question.default else 0

    @property
    def _in_field(self) -> bool:
        return self._row == len(self._choices)

    def body(self, width: int) -> list[Line]:
        if not self._question.is_plan:
            return wrap([(self._question.question, PLAIN)], width)
        if width not in self._lines:
            from tianshu_tui.widgets.markdown import render_markdown

            self._lines = {width: render_markdown(self._question.question, width)}
        return self._lines[width]

    def clear_line_cache(self) -> None:
        self._lines = {}

    def controls(self, width: int, height: int) -> list[Line]:
        rows = [self._choice_lines(row, width) for row in range(len(self._choices))]
        if self._can_type:
            rows.append(self._field_lines(width, height))
        end = max(sum(map(len, rows[: self._row + 1])), height)
        return [[], *[line for row in rows for line in row][end - height : end]]

    def keys(self) -> Hints:
        count = min(len(self._choices), len(NUMBER_KEYS))
        choosing = [(f"1-{count}" if count > 1 else "1", "choose"), (glyphs().arrows, "move")] if count else []
        editing = [(hint("editor"), "edit")] if self._question.is_plan else []
        return [*choosing, ("enter", "confirm"), *editing, ("esc", "dismiss")]

    def process_key(self, key: events.Key) -> bool:
        numbered = dict(zip(NUMBER_KEYS, self._choices, strict=False))
        if key.key == "enter":
            self._confirm()
        elif self._question.is_plan and key.key in keys_of("editor"):
            self.post_message(self.EditorWanted(self._question))
        elif key.key in ("up", "down") and self._choices:
            self._row = (self._row + (1 if key.key == "down" else -1)) % (len(self._choices) + self._can_type)
        elif key.key in numbered and not (self._in_field and (self._field.text or not self._question.default)):
            self.answer(Answer(self.request_id, numbered[key.key]))
        elif self._can_type and self._field.process_key(key):
            self._row = len(self._choices)
        else:
            return False
        return True

    def paste(self, text: str) -> None:
        # This applies even before the dialog is armed, because a pasted API key must never land in the draft.
        if self._can_type:
            self._field.write(text)
            self._row = len(self._choices)
        else:
            super().paste(text)

    def cancel(self) -> None:
        self.answer(Answer(self.request_id, None))

    def _confirm(self) -> None:
        text = self._field.text.strip() or self._question.default if self._in_field else self._choices[self._row]
        if text or not self._choices:
            self.answer(Answer(self.request_id, text))

    def _choice_lines(self, row: int, width: int) -> list[Line]:
        current = row == self._row
        lines = wrap([(self._choices[row], KEY if current else PLAIN)], width - 4)
        return self._add_pointer(indent(lines, (f"{NUMBER_KEYS[row : row + 1]:1} ", KEY if current else DIM)), current)

    def _field_lines(self, width: int, height: int) -> list[Line]:
        question = self._question
        default = "" if question.typed == "hidden" or question.default in self._choices else question.default
        placeholder = default or ("or type an answer" if self._choices else "")
        lines = self._field.lines(width - 2, height, placeholder, active=self._in_field)
        return self._add_pointer(lines, self._in_field)

    def _add_pointer(self, lines: list[Line], current: bool) -> list[Line]:
        return indent(lines, (f"{glyphs().pointer if current else ' '} ", KEY))
