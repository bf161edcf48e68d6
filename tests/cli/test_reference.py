import click
import pytest

from scripts import update_reference as reference
from tianshu_tui.config.section import ConfigSection
from tianshu_tui.config.settings import Settings
from tianshu_tui.extensions.mcp.config import ServerEntry
from tianshu_tui.worker.connection import ConnectionSettings
from tianshu_tui.worker.scripts import TaskScripts


class Explained(ConfigSection):
    max_tries: int = 3
    """It tries this many times."""


class Unexplained(ConfigSection):
    """A section's own docstring is not the meaning of a field."""

    max_waits: int = 3


class Holder(ConfigSection):
    entries: tuple[Unexplained, ...] = ()
    """These are the entries."""


def tables(model):
    return list(reference.settings_tables(list(reference.settings_of(model))))


def test_the_reference_pages_are_current():
    for page, text in reference.pages().items():
        assert page.read_text(encoding="utf-8") == text, "Run .venv/bin/python scripts/update_reference.py"


@pytest.mark.parametrize("model", [Settings, ServerEntry, ConnectionSettings, TaskScripts])
def test_every_setting_has_a_sentence_for_its_meaning(model):
    rows = [row for block in tables(model) for row in block.splitlines()[2:]]

    assert rows and [row for row in rows if not row.endswith(". |")] == []


def test_a_row_gives_the_key_as_it_is_written_in_a_file():
    assert tables(Explained)[0].endswith("| `maxTries` | integer | `3` | It tries this many times. |")


@pytest.mark.parametrize("model", [Unexplained, Holder])
def test_a_setting_without_a_meaning_is_refused(model):
    with pytest.raises(ValueError, match=r"Unexplained\.max_waits has no meaning"):
        tables(model)


def test_a_flag_without_help_is_refused():
    with pytest.raises(ValueError, match="--quiet has no help"):
        reference.flag_help(click.Option(["--quiet"], is_flag=True))
