"""What is typed behind a custom command, a skill or a server's prompt."""

import re

_WORD = re.compile(r"""(?<!\S)'([^']*)'(?!\S)|((?:"[^"]*"|\S)+)""")
_PLACE = re.compile(r"\$ARGUMENTS\[(\d{1,2})\]|\$(\d{1,2})(?![.,]?\d)|\$ARGUMENTS")


def words_of(typed: str) -> list[str]:
    """Quotes group words. A backslash or an apostrophe is only itself."""
    return [single or re.sub(r'"([^"]*)"', r"\1", other) for single, other in _WORD.findall(typed)]


def filled_in(template: str, typed: str) -> str:
    """Words that have no place are added at the end. A place that has no word stays, as it may be a price."""
    words, used = words_of(typed), set[int]()
    # Claude Code has counted from $1 and from $0, and files of both kinds are in use.
    first = 0 if any(place[2] == "0" for place in _PLACE.finditer(template)) else 1

    def value(place: re.Match[str]) -> str:
        if not (place[1] or place[2]):
            used.update(range(len(words)))
            return typed
        used.add(at := int(place[1]) if place[1] else int(place[2]) - first)
        return words[at] if at in range(len(words)) else place[0]

    text = _PLACE.sub(value, template)
    left = [word for at, word in enumerate(words) if at not in used]
    return f"{text}\n\n{typed if len(left) == len(words) else ' '.join(left)}".strip()
