"""A skill or a custom command: Markdown, with optional front matter."""

import json
import re
from pathlib import Path

from tianshu_tui.base.text import one_line
from tianshu_tui.base.values import Value
from tianshu_tui.workspace.files.text import read_text

MAX_BYTES = 128 * 1024
MAX_DESCRIPTION = 400  # Characters. A skill's is paid for in every request.
MAX_FRONT_MATTER = 8000

_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_DOUBLED_OPENING = re.compile(
    r"---\s++(?=---\s++(?:.+\n){0,50}?(?:name|description|triggers|argument-hint|disable-model-invocation):)", re.I
)
_PROSE_FIELD = re.compile(r"^(description(?=: +[^\s\"'|>\[{])|argument-hint(?=: +[^\s\"'])): +(.*)", re.MULTILINE)


class Document(Value):
    name: str
    description: str
    body: str
    folder: Path | None = None  # Of a SKILL.md, whose text may refer to the files beside it.
    triggers: tuple[str, ...] = ()
    argument_hint: str = ""
    user_only: bool = False


class Malformed(Exception):
    pass


def read_document(file: Path, name: str, *, may_rename: bool) -> Document:
    """Raises `Malformed` or `OSError`."""
    if file.stat().st_size > MAX_BYTES:
        raise Malformed(f"it is over {MAX_BYTES // 1024} KB. Move the details to a file that it names")
    fields, body = _split(read_text(file, MAX_BYTES + 1).strip())
    if not body:
        raise Malformed("it holds no instructions, or is not a text file")
    name = "-".join(((may_rename and _line(fields, "name")) or name).lower().split())
    if not re.fullmatch(r"[\w:-]{1,64}", name := name.replace(".", "-")):
        raise Malformed("its name must be at most 64 letters, digits, hyphens and underscores")
    description = _line(fields, "description") or body.partition("\n")[0].strip("# ")
    hint = fields.get("argument-hint")
    return Document(
        name,
        description[:MAX_DESCRIPTION],
        body,
        file.parent.resolve() if file.name.lower() == "skill.md" else None,
        _items(fields, "triggers"),
        f"[{', '.join(_items(fields, 'argument-hint'))}]" if isinstance(hint, list) else _line(fields, "argument-hint"),
        _line(fields, "disable-model-invocation").lower() in ("true", "yes", "on"),
    )


def _split(text: str) -> tuple[dict[str, object], str]:
    if text.partition("\n")[0].rstrip() != "---":
        return {}, text
    if doubled := _DOUBLED_OPENING.match(text):
        text = text[doubled.end() :]
    if not (match := _FRONT_MATTER.match(text)):
        raise Malformed("its front matter has no closing ---")
    if len(match[1]) > MAX_FRONT_MATTER:
        raise Malformed(f"its front matter is over {MAX_FRONT_MATTER:,} characters")
    front_matter = match[1].replace("\N{NO-BREAK SPACE}", " ")  # As pasted from a web page.
    try:
        fields = _parsed(front_matter)
    except Malformed:
        # Other agents accept `description: Use when: testing` and `argument-hint: [a] [b]`, which are not YAML.
        fields = _parsed(
            _PROSE_FIELD.sub(lambda field: f"{field[1]}: {json.dumps(field[2], ensure_ascii=False)}", front_matter)
        )
    return fields, text[match.end() :].strip()


def _parsed(front_matter: str) -> dict[str, object]:
    import yaml

    try:
        # This loader builds only text, lists and mappings, so `name: no` stays a name.
        fields = yaml.load(front_matter, yaml.BaseLoader) or {}
    except yaml.MarkedYAMLError as error:
        line = f" on line {error.problem_mark.line + 2}" if error.problem_mark else ""
        raise Malformed(f"its front matter is not YAML{line}: {error.problem}") from None
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
        raise Malformed("its front matter holds control characters or a bad escape, or is nested too deeply") from None
    if not isinstance(fields, dict):
        raise Malformed("its front matter must be lines of `key: value`")
    return {key.lower(): value for key, value in fields.items()}


def _line(fields: dict[str, object], key: str) -> str:
    if not isinstance(value := fields.get(key, ""), str):
        raise Malformed(f"its {key} must be text. Put it in quotes")
    return one_line(value)


def _items(fields: dict[str, object], key: str) -> tuple[str, ...]:
    value = fields.get(key, "")
    items = re.split("[,，、]", value) if isinstance(value, str) else value
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        raise Malformed(f"its {key} must be a list of words or phrases")
    return tuple(one_line(item) for item in items if item.strip())
