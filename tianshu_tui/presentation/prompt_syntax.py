"""The marks with a special meaning in a typed prompt: `/command`, `!command` and image labels."""

import os
import re

from tianshu_tui.protocol.ops import Prompt

# A label holds the start of the image's file name, so it still finds the image after a rewind or a restart.
IMAGE_LABEL = re.compile(r"\[Image ([0-9a-f]{8})\]")
# A first word with a second slash or a dot, such as /etc/hosts, is a path.
_COMMAND = re.compile(r"\s*/([\w:-]*)(?:\s+(.*))?", re.DOTALL)


def image_label(path: str) -> str:
    return f"[Image {os.path.basename(path)[:8]}]"


def is_user_command(prompt: str) -> bool:
    """Whether the prompt is a `!command` for the shell. `![` starts a Markdown image instead."""
    return prompt.startswith("!") and not prompt.startswith("![")


def is_slash_command(text: str) -> bool:
    return text.startswith("/") and bool(_COMMAND.fullmatch(text))


def is_command(prompt: Prompt) -> bool:
    """Verbatim text, such as piped input, neither starts a command nor becomes a part of a `!command`."""
    if prompt.is_message:
        return False
    typed = prompt.text[: prompt.verbatim_from]
    if is_user_command(prompt.text):
        return typed == prompt.text
    return bool(_COMMAND.fullmatch(typed) and _COMMAND.fullmatch(prompt.text))


def name_and_arguments(text: str) -> tuple[str, str]:
    match = _COMMAND.fullmatch(text)
    assert match
    return match[1].lower() or "help", (match[2] or "").strip()
