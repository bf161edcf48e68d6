"""search_code, through the engine."""

import re
import sqlite3
import threading
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.model import call, say
from tests.support.programs import git
from tests.support.waiting import soon
from tianshu_tui.knowledge.search.chunks import MAX_LINES, chunks, source_of
from tianshu_tui.knowledge.search.store import open_store
from tianshu_tui.knowledge.search.words import words
from tianshu_tui.protocol.events import ToolProgressed

INDEX = "tianshu_tui.knowledge.search.index"
SOURCES = {
    "net.ts": "export function parseHTTPHeader(line) {\n  return line.split(':');\n}\n",
    "jobs.py": "def retry_failed_upload(job):\n    return job.run()\n",
    "login.go": "// 校验用户密码是否正确\nfunc check() {}\n".encode("gb18030"),
}


@pytest.fixture
def finds(uses):
    async def search(user, query):
        result = await uses(user, "search_code", query=query)
        assert result.status == "ok", result.output
        return re.findall(r"^(\S+) \(\d+-\d+\)$", result.output, re.MULTILINE)

    return search


def database(home):
    return next((home / ".tianshu/index").glob("*/*.sqlite"))


def rows(home, select):
    with closing(sqlite3.connect(database(home))) as connection:
        return connection.execute(select).fetchall()


async def test_names_in_any_style_and_chinese_are_found_and_the_project_stays_clean(
    start, project, lay_out, finds, no_extra
):
    lay_out(SOURCES)
    before, user = git(project, "status", "--short", "--ignored"), start()

    assert await finds(user, "http headers") == ["net.ts"]
    assert await finds(user, "retryFailedUpload") == ["jobs.py"]
    assert user.results[-1].output == "jobs.py (1-2)\n1:def retry_failed_upload(job):\n2:return job.run()"
    assert await finds(user, "用户密码") == ["login.go"]
    assert await finds(user, 'NEAR("*" -) :^ \0') == []
    assert git(project, "status", "--short", "--ignored") == before


async def test_only_what_changed_is_indexed_again(start, model, home, project, lay_out, finds, no_extra):
    lay_out(SOURCES)
    user = start()
    await finds(user, "upload")
    untouched = rows(home, "SELECT * FROM chunks WHERE path = 'net.ts'")

    (project / "login.go").unlink()
    assert await finds(user, "密码") == []
    edit = call("edit_file", path="jobs.py", old_string="upload", new_string="invoice")
    model.will(call("search_code", query="invoice"), edit, call("search_code", query="invoice"), say("Done."))
    await user.asks("Rename it")

    assert [result.output[:7] for result in user.results[-3::2]] == ["No matc", "jobs.py"]
    assert rows(home, "SELECT * FROM chunks WHERE path != 'jobs.py'") == untouched


async def test_secret_denied_ignored_binary_minified_and_huge_files_stay_out(start, home, lay_out, finds, no_extra):
    lay_out({".env": "zebra=1", "private/a.py": "zebra", ".gitignore": "out/", "out/a.py": "zebra"})
    lay_out({"a.bin": b"zebra\0", "bundle.js": "zebra();" * 900, "huge.txt": "zebra\n" * 100_000})
    lay_out({"plain.py": "zebra = 'sk-scripted-0123456789abcdef'"})

    assert await finds(start(deny=("read_file(private/**)",)), "zebra") == ["plain.py"]
    assert rows(home, "SELECT DISTINCT path FROM chunks ORDER BY path") == [(".gitignore",), ("plain.py",)]
    assert "0123456789" not in str(rows(home, "SELECT * FROM terms"))


async def test_a_new_deny_rule_takes_a_file_out_of_the_index(start, home, lay_out, finds, no_extra):
    lay_out(SOURCES)
    user = start()
    assert await finds(user, "upload") == ["jobs.py"]

    await user.asks("/permission deny read_file(jobs.py)")

    assert await finds(user, "upload") == []
    assert "upload" not in str(rows(home, "SELECT * FROM terms"))


@pytest.mark.parametrize("damage", [lambda data: b"junk" * 999, lambda data: data[:4096] + bytes(len(data) - 4096)])
async def test_a_damaged_index_rebuilds_itself(start, home, lay_out, finds, damage, no_extra):
    lay_out(SOURCES)
    user = start()
    await finds(user, "upload")

    database(home).write_bytes(damage(database(home).read_bytes()))

    assert await finds(user, "upload") == ["jobs.py"]


async def test_a_long_build_shows_progress_answers_in_part_and_goes_on(start, lay_out, finds, monkeypatch, no_extra):
    lay_out(SOURCES)
    slow_disk = threading.Event()
    monkeypatch.setattr(f"{INDEX}.source_of", lambda path: source_of(path) if slow_disk.wait(60) else "")
    monkeypatch.setattr(f"{INDEX}.UPDATE_WAIT_SECONDS", 0.1)
    user = start()

    while "indexed" not in str(user.saw(ToolProgressed)):
        assert await finds(user, "upload") == []
    assert "[Incomplete: indexed 0 of 3 files so far." in user.results[-1].output

    monkeypatch.setattr(f"{INDEX}.UPDATE_WAIT_SECONDS", 60)
    slow_disk.set()
    assert await finds(user, "upload") == ["jobs.py"]


async def test_with_the_extra_a_file_is_found_by_meaning_alone(start, lay_out, finds, embedding_model):
    lay_out({"a.py": "def bake_bread(flour, oven): ...\n", "b.py": "def drive_car(engine, wheels): ...\n"})
    user = start()

    for _ in range(3000):
        if found := await finds(user, "automobile"):
            break

    assert found == ["b.py", "a.py"]
    assert (await finds(user, "flour"))[0] == "a.py"


async def test_a_model_that_cannot_be_downloaded_leaves_search_by_words(start, lay_out, finds):
    lay_out(SOURCES)
    user = start()

    await finds(user, "upload")
    await soon(lambda: "goes by words alone" in user.announcements)

    assert await finds(user, "upload") == ["jobs.py"]


def test_common_words_still_count_in_a_large_project(tmp_path, monkeypatch):
    monkeypatch.setattr("tianshu_tui.knowledge.search.store._MAX_SCORED", 3)
    texts = {"a": "rare other", "b": "rare common", **{f"c{n}": "common" for n in range(4)}}
    with open_store(tmp_path) as store:
        store.put((path, 0, chunks(path, text)) for path, text in texts.items())

        assert [hit.path for hit in store.matching("common rare")] == ["b", "a"]
        assert len(store.matching("common")) == 5


def test_a_definition_starts_a_chunk_with_its_decorator():
    text = "import a\n" * 7 + "@cached\ndef load():\n    pass\n"

    assert [(chunk.first_line, chunk.heading) for chunk in chunks("a.py", text)] == [(1, ""), (8, "def load():")]


@given(st.lists(st.sampled_from(["def f():", "    x = 1", "", "# note", "@wrap", "class A:"]), max_size=200))
def test_every_line_is_in_exactly_one_chunk(lines):
    found = list(chunks("a.py", "".join(f"{line}\n" for line in lines)))

    assert [line for chunk in found for line in chunk.text.split("\n")] == lines
    assert all(chunk.last_line - chunk.first_line < MAX_LINES for chunk in found)


@given(st.lists(st.text("abcdefg", min_size=2, max_size=6), min_size=1, max_size=4))
def test_a_name_gives_the_same_words_in_every_style(parts):
    assert words("_".join(parts)) == words("".join(map(str.title, parts))) == words("_".join(parts).upper())


@given(st.text(st.characters(codec="ascii")))
def test_one_accent_in_a_file_changes_none_of_its_other_words(text):
    assert words(f"{text} é").split() == [*words(text).split(), "é"]
