"""Loads images, and shrinks them to a size and format that every provider accepts."""

import base64
import io
from collections.abc import Callable
from pathlib import Path

from tianshu_tui.base.values import Value
from tianshu_tui.protocol.entries import Image

# The tightest limits among the vendors: Anthropic's, for a request with many images and for 5 MB of base64.
MAX_SIDE = 2000
MAX_BYTES = 3_750_000
MAX_PIXELS = 80_000_000
FORMATS = ("PNG", "JPEG", "GIF", "WEBP")


class Picture(Value):
    media_type: str
    base64: str

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"


LoadPicture = Callable[[Image], Picture | None]


def load_picture(image: Image) -> Picture | None:
    """Returns None for a missing or corrupt file, which would otherwise fail every later request of the session."""
    import PIL.Image
    import PIL.ImageOps

    path = Path(image.path)
    try:
        with PIL.Image.open(path, formats=FORMATS) as opened:
            if opened.width * opened.height > MAX_PIXELS:
                return None
            opened.load()
            if opened.format in FORMATS and max(opened.size) <= MAX_SIDE and path.stat().st_size <= MAX_BYTES:
                return Picture(PIL.Image.MIME[opened.format], base64.b64encode(path.read_bytes()).decode())
            upright = PIL.ImageOps.exif_transpose(opened).convert("RGBA")
    except (OSError, ValueError, SyntaxError, EOFError, PIL.Image.DecompressionBombError):
        return None
    upright.thumbnail((MAX_SIDE, MAX_SIDE))
    flat = PIL.Image.new("RGB", upright.size, "white")
    flat.paste(upright, mask=upright)
    smaller = io.BytesIO()
    flat.save(smaller, "JPEG", quality=85)
    return Picture("image/jpeg", base64.b64encode(smaller.getvalue()).decode())
