"""A large paste stands in the draft as a short label, until the draft is sent."""

import re

from tianshu_tui.base.text import counted
from tianshu_tui.presentation.prompt_syntax import IMAGE_LABEL

FOLDED_LINES = 10
FOLDED_CHARACTERS = 1_000
LONGEST_DRAFT = 20_000  # Any more would slow each key down.
LABEL = re.compile(rf"\[Paste \d+: [\d,]+ \w+\]|{IMAGE_LABEL.pattern}")


class Pastes:
    """Keeps every paste, so that undo and history can bring its label back."""

    def __init__(self) -> None:
        self._texts: dict[str, str] = {}

    def folded(self, text: str) -> str:
        lines = text.rstrip("\n").count("\n") + 1
        if lines <= FOLDED_LINES and len(text) <= FOLDED_CHARACTERS:
            return text
        if known := next((label for label, pasted in self._texts.items() if pasted == text), None):
            return known
        size = counted(lines, "line") if lines > 1 else counted(len(text), "character")
        label = f"[Paste {len(self._texts) + 1}: {size}]"
        self._texts[label] = text
        return label

    def unfolded(self, draft: str) -> str:
        return LABEL.sub(lambda label: self._texts.get(label[0], label[0]), draft)

    def refolded(self, text: str) -> str:
        """For a prompt that comes back. Sending has stripped its ends."""
        for pasted in sorted(self._texts.values(), key=len, reverse=True):
            if found := next((form for form in (pasted, pasted.strip()) if form in text), None):
                text = text.replace(found, self.folded(found))
        return text if len(text) <= LONGEST_DRAFT else self.folded(self.unfolded(text))
