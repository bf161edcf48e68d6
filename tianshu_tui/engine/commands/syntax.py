"""Tells a command from a prompt, without loading any command."""

import re

from tianshu_tui.presentation.prompt_syntax import is_user_command
from tianshu_tui.protocol.ops import Prompt

# A first word with a second slash or a dot, such as /etc/hosts, is a path.
_COMMAND = re.compile(r"\s*/([\w:-]*)(?:\s+(.*))?", re.DOTALL)


def is_command(prompt: Prompt) -> bool:
    """Verbatim text, such as piped input, neither starts a command nor becomes a part of a `!command`."""
    typed = prompt.text[: prompt.verbatim_from]
    if is_user_command(prompt.text):
        return typed == prompt.text
    return bool(_COMMAND.fullmatch(typed) and _COMMAND.fullmatch(prompt.text))


def name_and_arguments(text: str) -> tuple[str, str]:
    match = _COMMAND.fullmatch(text)
    assert match
    return match[1].lower() or "help", (match[2] or "").strip()
