"""Shows parts of a source file: the definitions that have a name, or an outline of them all."""

from collections.abc import Sequence
from difflib import get_close_matches
from itertools import groupby

from tianshu_tui.protocol.entries import LineRanges
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.workspace.files.diffs import lines_of
from tianshu_tui.workspace.files.known_files import Target
from tianshu_tui.workspace.files.reading import PAGE_CHARACTERS
from tianshu_tui.workspace.files.source import Definition, definitions, split_name

LARGE_CHARACTERS = 32_000
_MIN_DEFINITIONS = 5
_OUTLINE_CHARACTERS = 16_000


def outline_instead(target: Target, text: str) -> str | None:
    """Returns an outline if the file is large and its definitions cover most of it."""
    if len(text) <= LARGE_CHARACTERS:
        return None
    found, total = definitions(target.path, text), len(lines_of(text))
    covered = {line for each in found for line in range(each.first_line, each.last_line + 1)}
    if len(found) < _MIN_DEFINITIONS or len(covered) * 2 < total:
        return None
    advice = "Read parts by symbol, or by offset and limit; offset=1 gives the text."
    return f"[An outline, as the file has {total} lines. {advice}]\n{_outline(found, 1)}"


def named_definitions(target: Target, text: str, symbols: str) -> tuple[str, LineRanges]:
    """Returns the text of each definition that a name in the list fits, and the lines that this shows."""
    found, lines = definitions(target.path, text), lines_of(text)
    if not found:
        raise ToolError(f"No definitions are known in {target.label}. Use grep, or offset and limit.")
    parts, shown, room, any_match = [], [], PAGE_CHARACTERS, False
    for symbol in dict.fromkeys(filter(None, map(str.strip, symbols.split(",")))):
        wanted = split_name(symbol.split()[-1])
        matches = [each for each in found if each.path[-len(wanted) :] == wanted]
        any_match |= bool(matches)
        if not matches:
            names = {each.path[-1]: each.name for each in found}
            similar = ", ".join(names[name] for name in get_close_matches("".join(wanted[-1:]), names, 5))
            parts.append(
                f"[{symbol} is not defined in {target.label}. {f'Similar: {similar}' if similar else 'Use grep'}.]"
            )
        for each in matches:
            first, last = each.first_line, each.last_line
            body, heading = "".join(lines[first - 1 : last]), f"{each.name}, lines {first}-{last}"
            if len(body) <= min(room, LARGE_CHARACTERS):
                parts.append(f"[{heading}]\n{body.rstrip()}")
                shown.append((first, last))
                room -= len(body)
            else:
                inner = [
                    other for other in found if first <= other.first_line <= last and len(other.path) > len(each.path)
                ]
                members = _outline(inner, len(each.path) + 1)
                parts.append(f"[{heading}, is too long to give here. Read it by offset and limit.]\n{members}".rstrip())
    if not any_match:
        raise ToolError("\n".join(part.strip("[]") for part in parts) or "Give the name of a definition as symbol.")
    return "\n".join(parts), tuple(shown)


def _outline(found: Sequence[Definition], depth: int) -> str:
    """Gives each definition at that depth a line, with its members and the lines at which they start."""
    rows, brief = [], []
    for _, group in groupby(found, lambda each: each.path[:depth]):
        members = list(group)
        first, last = members[0].first_line, max(each.last_line for each in members)
        brief.append(f"{members[0].path[depth - 1]} {first}-{last}")
        direct = [each for each in members if len(each.path) == depth + 1 and each.last_line > each.first_line]
        listed = ", ".join(f"{each.path[-1]} {each.first_line}" for each in direct)
        rows.append(f"{brief[-1]}: {listed}" if listed else brief[-1])
    if len(text := "\n".join(rows)) <= _OUTLINE_CHARACTERS:
        return text
    head = "\n".join(brief)[: _OUTLINE_CHARACTERS + 1]
    head = head if len(head) <= _OUTLINE_CHARACTERS else head.rpartition("\n")[0] + "\n…"
    return f"{head}\n[There are too many to list. Find a name with grep.]"
