"""The marks with a special meaning in a typed prompt: `!command` and image labels."""

import os
import re

# A label holds the start of the image's file name, so it still finds the image after a rewind or a restart.
IMAGE_LABEL = re.compile(r"\[Image ([0-9a-f]{8})\]")


def image_label(path: str) -> str:
    return f"[Image {os.path.basename(path)[:8]}]"


def is_user_command(prompt: str) -> bool:
    """Whether the prompt is a `!command` for the shell. `![` starts a Markdown image instead."""
    return prompt.startswith("!") and not prompt.startswith("![")
