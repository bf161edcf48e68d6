"""Checks and resizes images for the model. An image that a provider rejects would fail every later request."""

import os
import warnings
import zlib
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from tianshu_tui.base.atomic_write import write_private
from tianshu_tui.protocol.entries import Image
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.workspace.files.known_files import digest_of

MAX_SIDE = 2_000
MAX_SENT_BYTES = 3 * 2**20  # Stays under 5 MB in base64.
MAX_FILE_BYTES = 50 * 2**20
MAX_PIXELS = 80_000_000


def is_image(head: bytes) -> bool:
    """`head` is the file's first twelve bytes."""
    signatures = (b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff", b"GIF87a", b"GIF89a")
    return head.startswith(signatures) or (head[:4], head[8:12]) == (b"RIFF", b"WEBP")


def store_image(file: BinaryIO, label: str, artifacts: Path) -> tuple[Image, str]:
    """Saves a copy that providers accept, and returns it with a description. It is slow, so call it in a thread."""
    from PIL.Image import DecompressionBombError

    if file.seek(0, os.SEEK_END) > MAX_FILE_BYTES:
        raise ToolError(f"{label} is over the {MAX_FILE_BYTES >> 20} MB limit for images. Scale it down first.")
    file.seek(0)
    try:
        data, kind, description = _fit_to_limits(_drop_broken_png_chunks(file.read()), label)
    except DecompressionBombError:
        raise _too_many_pixels(label) from None
    except (OSError, SyntaxError, ValueError):
        raise ToolError(f"{label} is a damaged image. Create it again, or convert it with a command.") from None
    path = artifacts / f"{digest_of(data)}.{kind}"
    try:
        write_private(path, data)
    except OSError as error:
        raise ToolError(f"Cannot keep a copy of {label} in {artifacts}: {error.strerror}.") from None
    return Image(str(path), f"image/{kind}"), description


def _drop_broken_png_chunks(data: bytes) -> bytes:
    """Drops a PNG's optional chunks that have wrong checksums. Browsers accept such files, but Pillow does not."""
    kept, at = [data[:8]], 8
    while data.startswith(b"\x89PNG") and (kind := data[at + 4 : at + 8]).isalpha() and kind != b"IDAT":
        end = at + 12 + int.from_bytes(data[at : at + 4])
        if kind[:1].isupper() or zlib.crc32(data[at + 4 : end - 4]) == int.from_bytes(data[end - 4 : end]):
            kept.append(data[at:end])
        at = end
    return b"".join([*kept, data[at:]])


def _fit_to_limits(data: bytes, label: str) -> tuple[bytes, str, str]:
    from PIL import ExifTags, ImageOps
    from PIL import Image as Pillow

    warnings.simplefilter("ignore", Pillow.DecompressionBombWarning)
    picture: Pillow.Image = Pillow.open(BytesIO(data), formats=["PNG", "JPEG", "GIF", "WEBP"])
    kind, size = (picture.format or "").lower(), picture.size
    if size[0] * size[1] > MAX_PIXELS:
        raise _too_many_pixels(label)
    description = f"{size[0]}×{size[1]} image"
    picture.load()
    upright = picture.getexif().get(ExifTags.Base.Orientation, 1) == 1
    plain = kind in ("png", "jpeg") and picture.mode != "CMYK" and not getattr(picture, "is_animated", False)
    if plain and upright and max(size) <= MAX_SIDE and len(data) <= MAX_SENT_BYTES:
        return data, kind, description
    picture = (ImageOps.exif_transpose(picture) or picture).convert("RGBA" if picture.has_transparency_data else "RGB")
    picture.thumbnail((MAX_SIDE, MAX_SIDE))
    if max(size) > MAX_SIDE:
        description += f", scaled to {picture.width}×{picture.height}"
    if kind not in ("jpeg", "mpo"):
        picture.save(lossless := BytesIO(), "PNG")
        if lossless.tell() <= MAX_SENT_BYTES:
            return lossless.getvalue(), "png", description
    picture.convert("RGB").save(lossy := BytesIO(), "JPEG", quality=80)
    return lossy.getvalue(), "jpeg", description


def _too_many_pixels(label: str) -> ToolError:
    return ToolError(f"{label} has over {MAX_PIXELS // 10**6} million pixels. Crop it or scale it down first.")
