"""Reads a skill, a custom command or a subagent's definition, which is a Markdown file with optional front matter."""

import json
import re
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, field_validator

from tianshu_tui.base.parsing import InputModel, parse
from tianshu_tui.base.text import one_line
from tianshu_tui.base.values import Value
from tianshu_tui.workspace.files.text import read_text

MAX_BYTES = 128 * 1024
MAX_DESCRIPTION = 400  # In characters. A skill's description is sent in every request.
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
    folder: Path | None = None  # It is set for a SKILL.md, whose text may refer to the files beside it.
    triggers: tuple[str, ...] = ()
    argument_hint: str = ""
    user_only: bool = False
    tools: tuple[str, ...] | None = None  # A subagent's tools. None means all.
    disallowed_tools: tuple[str, ...] = ()
    model: str = ""


class MalformedDocument(Exception):
    """Its text says what is wrong, and reads on from the file's name."""


_Line = Annotated[str, AfterValidator(one_line)]


class _FrontMatter(InputModel):
    name: _Line = ""
    description: _Line = ""
    triggers: tuple[_Line, ...] = ()
    argument_hint: _Line | tuple[_Line, ...] = Field("", alias="argument-hint")  # YAML reads `[file]` as a list.
    disable_model_invocation: _Line = Field("", alias="disable-model-invocation")

    @field_validator("triggers", mode="before")
    @classmethod
    def _split_at_commas(cls, value: object) -> object:
        return re.split("[,，、]", value) if isinstance(value, str) else value


class _SubagentFrontMatter(InputModel):
    tools: tuple[_Line, ...] | None = None
    disallowed_tools: tuple[_Line, ...] = Field((), alias="disallowedtools")
    model: _Line = ""

    @field_validator("tools", "disallowed_tools", mode="before")
    @classmethod
    def _split_names(cls, value: object) -> object:
        # A pattern such as Bash(git:*) must not be read as the whole tool.
        if "(" in str(value):
            raise ValueError("Name whole tools, without a pattern in parentheses")
        return re.findall(r"[^\s,，、]+", value) if isinstance(value, str) else value


def read_document(file: Path, name: str, *, kind: str) -> Document:
    """`kind` is skills, commands or agents. Raises `MalformedDocument` or `OSError`."""
    if file.stat().st_size > MAX_BYTES:
        raise MalformedDocument(f"it is over {MAX_BYTES // 1024} KB. Move the details to a file that it names")
    fields, body = _split_front_matter(read_text(file, MAX_BYTES + 1).strip())
    if not body:
        raise MalformedDocument("it holds no instructions, or is not a text file")
    try:
        front = parse(_FrontMatter, {**fields, "name": name} if kind == "commands" else fields)
        agent = parse(_SubagentFrontMatter, fields if kind == "agents" else {})
    except ValueError as error:
        raise MalformedDocument(f"its front matter's {error}") from None
    name = "-".join((front.name or name).lower().split())
    if not re.fullmatch(r"[\w:-]{1,64}", name := name.replace(".", "-")):
        raise MalformedDocument("its name must be at most 64 letters, digits, hyphens and underscores")
    description = front.description or body.partition("\n")[0].strip("# ")
    hint = front.argument_hint
    return Document(
        name,
        description[:MAX_DESCRIPTION],
        body,
        file.parent.resolve() if file.name.lower() == "skill.md" else None,
        tuple(filter(None, front.triggers)),
        hint if isinstance(hint, str) else f"[{', '.join(filter(None, hint))}]",
        front.disable_model_invocation.lower() in ("true", "yes", "on"),
        agent.tools,
        agent.disallowed_tools,
        agent.model,
    )


def _split_front_matter(text: str) -> tuple[dict[str, object], str]:
    if text.partition("\n")[0].rstrip() != "---":
        return {}, text
    if doubled := _DOUBLED_OPENING.match(text):
        text = text[doubled.end() :]
    if not (match := _FRONT_MATTER.match(text)):
        raise MalformedDocument("its front matter has no closing ---")
    if len(match[1]) > MAX_FRONT_MATTER:
        raise MalformedDocument(f"its front matter is over {MAX_FRONT_MATTER:,} characters")
    front_matter = match[1].replace("\N{NO-BREAK SPACE}", " ")  # Text pasted from a web page has these.
    try:
        fields = _load_yaml(front_matter)
    except MalformedDocument:
        # Other agents accept `description: Use when: testing` and `argument-hint: [a] [b]`, which are not YAML.
        fields = _load_yaml(
            _PROSE_FIELD.sub(lambda field: f"{field[1]}: {json.dumps(field[2], ensure_ascii=False)}", front_matter)
        )
    return fields, text[match.end() :].strip()


def _load_yaml(front_matter: str) -> dict[str, object]:
    import yaml

    try:
        # This loader builds only text, lists and mappings, so `name: no` stays a name.
        fields = yaml.load(front_matter, yaml.BaseLoader) or {}
    except yaml.MarkedYAMLError as error:
        line = f" on line {error.problem_mark.line + 2}" if error.problem_mark else ""
        raise MalformedDocument(f"its front matter is not YAML{line}: {error.problem}") from None
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
        raise MalformedDocument(
            "its front matter holds control characters or a bad escape, or is nested too deeply"
        ) from None
    if not isinstance(fields, dict):
        raise MalformedDocument("its front matter must be lines of `key: value`")
    return {key.lower(): value for key, value in fields.items()}
