"""Replaces a large paste in the draft with a short label, until the draft is sent."""

import re

from tianshu_tui.base.text import pluralize
from tianshu_tui.presentation.prompt_syntax import IMAGE_LABEL

MAX_INLINE_LINES = 10
MAX_INLINE_CHARACTERS = 1_000
MAX_DRAFT = 20_000  # A longer draft would slow down each key press.
LABEL = re.compile(rf"\[Paste \d+: [\d,]+ \w+\]|{IMAGE_LABEL.pattern}")


class Pastes:
    """Keeps every paste, so that undo and history can bring its label back."""

    def __init__(self) -> None:
        self._texts: dict[str, str] = {}

    def collapse(self, text: str) -> str:
        lines = text.rstrip("\n").count("\n") + 1
        if lines <= MAX_INLINE_LINES and len(text) <= MAX_INLINE_CHARACTERS:
            return text
        if known := next((label for label, pasted in self._texts.items() if pasted == text), None):
            return known
        size = pluralize(lines, "line") if lines > 1 else pluralize(len(text), "character")
        label = f"[Paste {len(self._texts) + 1}: {size}]"
        self._texts[label] = text
        return label

    def expand(self, draft: str) -> str:
        return LABEL.sub(lambda label: self._texts.get(label[0], label[0]), draft)

    def collapse_again(self, text: str) -> str:
        """Restores the labels in a prompt that was sent before. Sending may have stripped whitespace from a paste."""
        for pasted in sorted(self._texts.values(), key=len, reverse=True):
            if found := next((form for form in (pasted, pasted.strip()) if form in text), None):
                text = text.replace(found, self.collapse(found))
        return text if len(text) <= MAX_DRAFT else self.collapse(self.expand(text))
