"""Shortens long outside text for the model, and saves the whole in a file that it can read."""

import os
from pathlib import Path

from tianshu_tui.base.atomic_write import write_private


def excerpt(text: str, characters: int, artifacts: Path, noun: str) -> str:
    if len(text) <= characters:
        return text
    artifact = artifacts / f"{noun}-{os.urandom(4).hex()}.md"
    write_private(artifact, text.encode(errors="replace"))
    head = text[: text.rfind("\n", characters // 2, characters) + 1 or characters]
    line = head.count("\n") + 1
    return f"{head.rstrip()}\n[Cut at line {line}. Read or grep the whole {noun} in {artifact}]"
