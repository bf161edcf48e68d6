"""Converts an MCP result to tool output: without duplicates, within a size limit, and never with base64 as text."""

import base64
import json
import mimetypes
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any

from tianshu_tui.base.atomic_write import write_private
from tianshu_tui.base.compact_json import dumps
from tianshu_tui.base.masking import Masker
from tianshu_tui.base.text import pluralize
from tianshu_tui.protocol.entries import Image, Json
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.tools import Output
from tianshu_tui.workspace.excerpts import excerpt
from tianshu_tui.workspace.files.images import is_image, store_image
from tianshu_tui.workspace.files.known_files import digest_of

MAX_CHARACTERS = 30_000
MAX_IMAGES = 8
MIN_BLOB_LENGTH = 64


def to_json(model: Any) -> Json:
    """Returns the model as the JSON that the server sent."""
    data: Json = model.model_dump(mode="json", by_alias=True, exclude_none=True)
    return data


def to_tool_output(result: Json, artifacts: Path, masker: Masker) -> Output:
    """Converts the result of a tool, resource or prompt. It is slow, so call it in a thread."""
    blocks = [
        *result.get("content", ()),
        *({"resource": resource} for resource in result.get("contents", ())),
        *(message["content"] for message in result.get("messages", ())),
    ]
    images: list[Image] = []
    texts = [_text_of(block, artifacts, images) for block in blocks]
    if structured := _structured_text(result.get("structuredContent"), blocks):
        texts.append(structured)
    text = masker.mask("\n".join(filter(None, texts)))
    summary = pluralize(len(images), "image") if images else pluralize(len(text), "character")
    failed = bool(result.get("isError"))
    shown = excerpt(text, MAX_CHARACTERS, artifacts, "result") or "[The result is empty.]"
    return Output(shown, "" if failed else summary, failed, images=tuple(images))


def _text_of(block: Json, artifacts: Path, images: list[Image]) -> str:
    block = block.get("resource", block)
    if "text" in block:
        return str(block["text"])
    if (encoded := block.get("data", block.get("blob"))) is None:
        return f"[Resource {block.get('uri')}: {block.get('description') or block.get('name')}]"
    media_type = block.get("mimeType", "application/octet-stream")[:80]
    try:
        data = base64.b64decode(encoded)
        if media_type.startswith("text/"):
            return data.decode(errors="replace")
        if is_image(data[:12]) and len(images) < MAX_IMAGES:
            image, description = store_image(BytesIO(data), "The server's image", artifacts)
            images.append(image)
            return f"[{description}]"
    except ToolError as error:
        return f"[{error}]"
    except ValueError:
        return f"[Damaged {media_type} data]"
    path = artifacts / f"{digest_of(data)}{mimetypes.guess_extension(media_type) or '.bin'}"
    write_private(path, data)
    return f"[{media_type}, {pluralize(len(data), 'byte')}, saved as {path}]"


def _structured_text(structured: Any, blocks: list[Json]) -> str:
    """Returns the structured content only if it adds something, since most servers repeat it in the text blocks."""
    known = set(_leaves(blocks))
    for block in blocks:
        with suppress(ValueError, RecursionError):
            known.update(_leaves(json.loads(block.get("text", ""))))
    if structured is None or (blocks and known.issuperset(_leaves(structured))):
        return ""
    text = dumps(structured).decode()
    for block in (block.get("resource", block) for block in blocks):
        if len(blob := block.get("data") or block.get("blob") or "") >= MIN_BLOB_LENGTH:
            text = text.replace(blob, "(above)")
    return text


def _leaves(value: Any) -> Iterator[object]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value
