"""The prompts that the user has typed in a project."""

from pathlib import Path

from tianshu_tui.base.compact_json import dumps
from tianshu_tui.config.jsonfile import MAX_BYTES, editing_json, read_json
from tianshu_tui.config.paths import Paths
from tianshu_tui.config.section import ConfigSection, validated
from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.errors import TianshuError

HISTORY_VERSION = 1
MAX_PROMPTS = 1_000
MAX_HISTORY_BYTES = MAX_BYTES // 2
MAX_PROMPT_BYTES = 64 * 1024


class _HistoryFile(ConfigSection):
    version: int = HISTORY_VERSION
    prompts: tuple[str, ...] = ()


def read_history(paths: Paths) -> tuple[str, ...]:
    """Returns the prompts, oldest first."""
    return _prompts(read_json(history_file(paths)), history_file(paths))


def add_to_history(paths: Paths, text: str) -> None:
    """Adds a prompt to the file as it is now, so that two running instances keep each other's prompts."""
    if len(dumps(text)) > MAX_PROMPT_BYTES:
        return
    with editing_json(history_file(paths)) as data:
        prompts = [*(prompt for prompt in _prompts(data, history_file(paths)) if prompt != text), text][-MAX_PROMPTS:]
        excess = len(dumps(prompts)) - MAX_HISTORY_BYTES
        while excess > 0:
            excess -= len(dumps(prompts.pop(0)))
        data.update(version=HISTORY_VERSION, prompts=prompts)


def history_file(paths: Paths) -> Path:
    return paths.home / "history" / paths.project_state.name


def _prompts(data: Json, file: Path) -> tuple[str, ...]:
    stored = validated(_HistoryFile, data, file)
    if stored.version > HISTORY_VERSION:
        raise TianshuError(f"{file} was written by a newer Tianshu. Upgrade, or remove the file.")
    return stored.prompts
