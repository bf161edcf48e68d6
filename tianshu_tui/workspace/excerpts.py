"""Long text from outside: the model gets its start, and the whole is kept as an artifact."""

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
