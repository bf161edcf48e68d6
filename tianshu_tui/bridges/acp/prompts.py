"""Converts an editor's content blocks to a prompt. Only typed text can be a command or mention a file."""

import base64
import re
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from acp import schema

from tianshu_tui.presentation.prompt_syntax import image_label, is_user_command
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.ops import Prompt

Block = (
    schema.TextContentBlock
    | schema.ImageContentBlock
    | schema.AudioContentBlock
    | schema.ResourceContentBlock
    | schema.EmbeddedResourceContentBlock
)


def build_prompt(blocks: Sequence[Block], artifacts: Path) -> Prompt:
    """Storing images is slow, so call this in a thread."""
    typed, quoted = "", list[str]()
    for block in blocks:
        if isinstance(block, schema.TextContentBlock):
            typed += block.text
        elif is_user_command(typed):
            raise ToolError("A !command takes no attachments. Send it by itself.")
        elif reference := _reference(block, artifacts):
            typed += f" {reference} "
        else:
            label = f"[attachment {len(quoted) + 1}]"
            typed += f" {label}"
            quoted.append(f"\n\n{label} {_content(block)}")
    if not typed.strip():
        raise ToolError("The prompt is empty.")
    if quoted and re.match(r"\s*/[\w:-]*\s", typed):  # The attachment would count as typed arguments.
        raise ToolError("A slash command takes no attached text. Name the file with @, or send the two apart.")
    return Prompt(typed + "".join(quoted), verbatim_from=len(typed))


def _reference(block: Block, artifacts: Path) -> str:
    """Returns an image's label or a file's @ mention, which the engine resolves under the user's rules."""
    match block:
        case (
            schema.ImageContentBlock(data=data)
            | schema.EmbeddedResourceContentBlock(resource=schema.BlobResourceContents(blob=data))
        ):
            from tianshu_tui.workspace.files.images import store_image

            try:
                file = BytesIO(base64.b64decode(data))
            except ValueError:
                raise ToolError("The attachment is not valid base64. Attach it again.") from None
            return image_label(store_image(file, "The attachment", artifacts)[0].path)
        case schema.ResourceContentBlock() if (address := urlsplit(block.uri)).scheme == "file":
            path = url2pathname(address.path)
            return "" if re.search(r'[@"\n]', path) else f'@"{path}"'  # Such a name could inject a mention.
    return ""


def _content(block: Block) -> str:
    match block:
        case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents() as resource):
            return f"{resource.uri}\n{resource.text}"
        case schema.ResourceContentBlock():
            return block.uri
    raise ToolError("Only text and images can be attached.")
