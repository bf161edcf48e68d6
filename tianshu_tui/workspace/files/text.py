"""Decodes and encodes text files. The model sees and writes LF and no BOM, and unedited lines keep their bytes."""

import codecs
import re
from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from tianshu_tui.base.values import Value
from tianshu_tui.workspace.files.diffs import differences, lines_of

BOM = "\ufeff"
# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_ENCODING_BY_BOM = {BOM.encode(name): name for name in ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")}
# Without this list, the detector mistakes short Western text for rare DOS and Mac code pages.
# A short comment often fits several equally well, and then the order decides.
_CODE_PAGES = ["gb18030", "cp1252", "cp932", "big5", "cp949", "cp1251"]


class Replacement(Value):
    """New text for a range of `Text.content`."""

    start: int
    end: int
    new: str
    unquoted: range = range(0)  # The numbers of the replaced lines that the model did not quote.


class Text(Value, dict=True):
    raw: str  # With the file's own line ends. A byte that is not of the encoding is a lone surrogate.
    encoding: str = "utf-8"
    bom: str = ""

    @cached_property
    def content(self) -> str:
        return with_lf(self.raw) if "\n" in self.raw else self.raw.replace("\r", "\n")

    def replaced(self, replacements: Sequence[Replacement]) -> "Text":
        """The replacements must be in order and must not overlap."""
        # Each CRLF ahead of an offset moves it by one in `raw`.
        crlfs = [match.start() - index for index, match in enumerate(re.finditer("\r\n", self.raw))]
        pieces, done = [], 0
        for replacement in replacements:
            start, end = (at + bisect_left(crlfs, at) for at in (replacement.start, replacement.end))
            pieces += [self.raw[done:start], self._with_own_line_ends(replacement.new, start, end)]
            done = end
        return Text("".join([*pieces, self.raw[done:]]), self.encoding, self.bom)

    def encode(self) -> bytes:
        """Raises `UnicodeEncodeError` for a character that the encoding lacks."""
        return (self.bom + self.raw).encode(self.encoding, "surrogateescape")

    @cached_property
    def _only_line_end(self) -> str | None:
        if "\r" not in self.raw:
            return "\n"
        if "\n" not in self.raw:
            return "\r"
        return {0: "\n", self.raw.count("\n"): "\r\n"}.get(self.raw.count("\r\n"))

    def _with_own_line_ends(self, new: str, start: int, end: int) -> str:
        """In a file with mixed line ends, an unchanged line keeps its own, and a new line takes its neighbour's."""
        if self._only_line_end:
            return new.replace("\n", self._only_line_end)
        old_lines, new_lines = lines_of(self.raw[start:end]), lines_of(new)
        following = self.raw.find("\n", end)
        nearby = following if following >= 0 else self.raw.rfind("\n")
        line_ends = ["\r\n" if line.endswith("\r\n") else "\n" for line in old_lines if line.endswith("\n")]
        if not line_ends or len(line_ends) < len(old_lines):
            line_ends.append("\r\n" if self.raw.endswith("\r", 0, nearby) else "\n")
        pieces, done = [], 0
        for old, added in differences([with_lf(line) for line in old_lines], new_lines):
            pieces += old_lines[done : old.start]
            for place, number in enumerate(added, old.start):
                line_end = line_ends[max(0, min(place, old.stop - 1))]
                pieces.append(new_lines[number].replace("\n", line_end))
            done = old.stop
        return "".join([*pieces, *old_lines[done:]])


def with_lf(text: str) -> str:
    return text.replace("\r\n", "\n") if "\r" in text else text  # Looking for one character is far quicker.


def encoding_from_bom(data: bytes) -> str | None:
    return next((name for mark, name in _ENCODING_BY_BOM.items() if data.startswith(mark)), None)


def decode(data: bytes, *, whole: bool = True) -> Text | None:
    """Returns None for a binary file. Encoding a whole file's text again gives exactly the same bytes."""
    encoding = encoding_from_bom(data)
    if not encoding and b"\0" in data:
        return None
    encoding = encoding or _guess_encoding(data, whole)
    try:
        raw = codecs.getincrementaldecoder(encoding)("surrogateescape").decode(data, whole)
        text = Text(raw.removeprefix(BOM), encoding, BOM if raw.startswith(BOM) else "")
        if "\0" in raw:
            return None
        if not whole or encoding == "utf-8" or text.encode() == data:
            return text
    except UnicodeError:
        pass
    # Some encodings spell one character in two ways, and would change lines that an edit never touched.
    return None if b"\0" in data else Text(data.decode("utf-8", "surrogateescape"))


def read_text(path: Path, limit: int) -> str:
    """Returns the text of a file's first `limit` bytes, or an empty string for a binary. Raises `OSError`."""
    with path.open("rb") as file:
        data = file.read(limit)
    text = decode(data, whole=len(data) < limit)
    return text.content if text else ""


def _guess_encoding(data: bytes, whole: bool) -> str:
    if data.isascii():
        return "utf-8"
    valid = codecs.getincrementaldecoder("utf-8")("ignore").decode(data, whole)
    valid_bytes = len(valid.encode())
    # A stray byte does not turn the rest of a UTF-8 file into another encoding.
    if (len(data) - valid_bytes) * 2 <= valid_bytes - len(valid):
        return "utf-8"
    from charset_normalizer import from_bytes

    # The detector samples its input, and in source code most samples would be plain ASCII.
    lines = (data if whole else data.rpartition(b"\n")[0] or data).splitlines()
    sample = b"\n".join([line for line in lines if not line.isascii()][:200])
    fits = from_bytes(sample, cp_isolation=_CODE_PAGES, threshold=1.0, preemptive_behaviour=False)
    best = min(fits, key=lambda fit: (fit.chaos - fit.coherence / 4, _CODE_PAGES.index(fit.encoding)), default=None)
    return best.encoding if best else "utf-8"
