"""Checks what a page of the manual says against the code. Each check yields the page's mistakes."""

import json
import re
import shlex
from difflib import get_close_matches
from itertools import takewhile
from pathlib import Path
from typing import get_args, get_origin
from unittest.mock import patch

import click

from scripts.update_reference import bare, fields_of, is_section
from tianshu_tui.base.parsing import parse, unknown_keys
from tianshu_tui.cli.subcommands import SUBCOMMANDS, load
from tianshu_tui.config.keybindings import resolve_keybindings
from tianshu_tui.config.settings import Settings
from tianshu_tui.engine.commands.router import BUILT_IN_NAMES
from tianshu_tui.extensions.mcp.config import KEY, ServerEntry, server_entry
from tianshu_tui.protocol.errors import TianshuError

ROOT = Path(__file__).parents[2]
# The manual uses these as a folder, a route and examples of a user's own commands.
NOT_COMMANDS = {"tmp", "health", "word", "release", "fix"}

_FENCE = re.compile(r"(?ms)^ *```(\w*)\n(.*?)^ *```")
_COMMAND_START = re.compile(r"(?:^|[|;&(]|\$ |run:)\s*(?:\w+=\S+ +|sudo +)*(?:[^\s=]*bin/)?tianshu(?= |$)")
_PLACEHOLDER = re.compile(r"[A-Z_\[\]/.…]+|.*\$.*")
_FILE_ENDING = re.compile(r".*\.(py|md|jsonl?|toml|db|ya?ml|sh|log|txt|js|ts|key|\d+)")
_SECTIONS = [key for _, key, _, _ in fields_of(Settings)]


def prose(text):
    return _FENCE.sub("", text)


def spans(text):
    """Returns the pieces of code inside sentences and tables."""
    return [" ".join(span.replace(r"\|", "|").split()) for span in re.findall(r"`([^`]+)`", prose(text))]


def block_lines(text, *languages):
    blocks = [block for language, block in _FENCE.findall(text) if not languages or language in languages]
    return [line.strip() for block in blocks for line in block.replace("\\\n", " ").splitlines()]


def wrong_command_lines(text):
    """A sentence may name a command without its required arguments, but a line in a block must be whole."""
    lines = block_lines(text, "", "sh", "bash", "console", "powershell", "yaml")
    for line, whole in [*((line, True) for line in lines), *((span, False) for span in spans(text))]:
        for start in _COMMAND_START.finditer(line):
            try:
                problem = _usage_error(_words_of_one_command(line[start.end() :]), whole)
            except ValueError as error:
                problem = str(error)
            if problem:
                yield f"{line}: {problem}"


def _words_of_one_command(rest):
    lexer = shlex.shlex(re.sub(r" \d>", " >", rest), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    return list(takewhile(lambda word: not re.fullmatch(r"[|;&()<>]+", word), lexer))


def _usage_error(words, whole):
    """Parses the words as the product does, but runs no command and lets placeholders and any path pass."""
    if words[-1:] == ["…"]:
        words, whole = words[:-1], False
    if words[:1] == ["help"]:
        words = [*words[1:], "--help"]
    name = words.pop(0) if words and words[0] in SUBCOMMANDS else "run"
    convert, parsed = click.ParamType.__call__, {}

    def lenient(kind, value, param=None, ctx=None):
        is_example = isinstance(kind, click.Path) or _PLACEHOLDER.fullmatch(str(value))
        return value if is_example else convert(kind, value, param, ctx)

    with (
        patch.object(click.Command, "invoke", lambda _, context: parsed.update(context.params)),
        patch.object(click.ParamType, "__call__", lenient),
    ):
        try:
            load(name).main(words, "tianshu", standalone_mode=False, help_option_names=["-h", "--help"])
        except click.UsageError as error:
            message = error.format_message()
            is_cut_short = re.search(r"^(Missing|Usage:)|requires an argument", message)
            return None if is_cut_short and not whole else message
    # The product takes any other word for a prompt, but the manual puts its prompts in quotes.
    prompt = parsed.get("words", ()) if name == "run" else ()
    if unquoted := [word for word in prompt if " " not in word and not _PLACEHOLDER.fullmatch(word)]:
        return f"{unquoted[0]} is not a subcommand"
    return None


def wrong_slash_commands(text):
    for line in [*block_lines(text, "", "text", "sh"), *spans(text)]:
        for name in re.findall(r"""(?:^|^[❯>] |tianshu .*-p ["']?)/([a-z][a-z-]*)(?=[ "']|$)""", line):
            if name not in BUILT_IN_NAMES and name not in NOT_COMMANDS:
                yield f"/{name} is not a command"


def wrong_settings_json(text):
    blocks = [block for language, block in _FENCE.findall(text) if language == "json"]
    inline = [span if span[0] == "{" else f"{{{span}}}" for span in spans(text) if re.match(r'\{?"\w+": \{', span)]
    for block in blocks + inline:
        # A close match counts, so that a misspelt section is found. Other JSON, such as a hook's answer, is skipped.
        if any(
            get_close_matches(key, [*_SECTIONS, KEY], cutoff=0.8)
            for key in re.findall(r'^\s*\{\s*"(\w+)": *[{\[]', block)
        ):
            try:
                yield from _wrong_settings(json.loads(block))
            except (ValueError, TianshuError) as error:
                yield f"{block.strip()[:40]}: {error}"


def _wrong_settings(data):
    for name, entry in data.pop(KEY, {}).items():
        server_entry(entry, name)
        yield from (f"{key} is not a key of an MCP server" for key in unknown_keys(ServerEntry, entry))
    yield from resolve_keybindings(parse(Settings, data).keys)[1]
    yield from (f"{key} is not a setting" for key in unknown_keys(Settings, data))


def wrong_setting_names(text):
    for span in spans(text):
        if not re.fullmatch(r"[a-z]\w*(\.\w+)+", name := re.split(r"[ :=]", span)[0]) or _FILE_ENDING.fullmatch(name):
            continue
        parts = name.split(".")
        is_setting = get_close_matches(parts[0], _SECTIONS, cutoff=0.8) or parts[0] == "oauth"
        if is_setting and not (_has_key(Settings, parts) or _has_key(ServerEntry, parts)):
            yield f"{name} is not a setting"


def _has_key(kind, parts):
    if not parts:
        return True
    if is_section(kind := bare(kind)):
        return any(
            _has_key(inner, parts[1:]) for _, key, inner, _ in fields_of(kind) if key == parts[0] or parts[0].isupper()
        )
    return get_origin(kind) is dict and _has_key(get_args(kind)[1], parts[1:])


def wrong_paths(text, about_the_source=False):
    """On a page for users, only our own top folders count, since `tests/test_cart.py` is a file of the reader's."""
    ours = r"(scripts|benchmarks|tianshu_tui|snapshots|\.ci)/.*"
    if about_the_source:
        ours += r"|(tests|docs|\.github)/.*|\w[\w/]*(\.py|/)|\w+/[\w/]+\.json"
    for line in [*block_lines(text), *spans(text)]:
        for path in re.findall(r"[^\s\"'=(),:]+", line):
            if re.fullmatch(ours, path) and not _exists(path):
                yield f"{path} does not exist"
        for module in re.findall(r"-m ((?:benchmarks|tianshu_tui)[\w.]*)", line):
            if not any(_exists(module.replace(".", "/") + end) for end in (".py", "/__main__.py")):
                yield f"{module} cannot be run"


def _exists(path):
    """A path starts at the repository or at the package, and a word in capitals stands for any name."""
    pattern = re.sub(r"\b[A-Z]{2,}\b", "*", path.rstrip("/"))
    return any(ROOT.glob(pattern)) or any((ROOT / "tianshu_tui").glob(pattern))
