import os
import tracemalloc
from pathlib import Path

import pytest
from PIL import Image

from tests.support.model import call, say
from tianshu_tui.config.paths import Paths
from tianshu_tui.protocol.entries import Compacted, FileSeen, ToolResult
from tianshu_tui.workspace.files.known_files import Files
from tianshu_tui.workspace.files.text import read_text

SOURCE = "".join(f"line_{number} = {number}\n" for number in range(1, 101))


async def test_a_whole_file_is_its_plain_text_and_a_part_says_how_to_go_on(use, lay_out):
    lay_out({"app/[id]/(auth)/my page.tsx": "\ufeffa\r\nb\x0cc\r\n", "f": SOURCE, "empty": ""})
    assert (await use("read_file", path="app/[id]/(auth)/my page.tsx")).output == "a\nb\x0cc\n"
    assert (await use("read_file", path="empty")).output == "[Empty file.]"
    part = await use("read_file", path="f", offset=2, limit=2)
    assert part.output == "line_2 = 2\nline_3 = 3\n[Lines 2-3 of 100. Go on with offset=4.]"
    assert (await use("read_file", path="f", offset=100)).output == "line_100 = 100\n[Lines 100-100 of 100.]"
    assert "only 100 lines" in (await use("read_file", path="f", offset=101)).output


async def test_pages_add_up_to_the_file(use, project):
    (project / "f").write_text(text := "".join(f"{number:099}\n" for number in range(1_000)))
    first, _, footer = (await use("read_file", path="f")).output.rpartition("[")
    assert footer == "Lines 1-600 of 1000. Go on with offset=601.]"
    assert first + (await use("read_file", path="f", offset=601)).output.rpartition("[")[0] == text


async def test_a_huge_file_is_read_in_part_with_flat_memory(use, project):
    with (project / "huge.log").open("w", newline="\r\n") as file:
        file.writelines(f"entry {number}\n" for number in range(1, 300_001))
        file.truncate(20 * 2**30)
    await use("ls")
    tracemalloc.start()
    result = await use("read_file", path="huge.log", offset=250_000, limit=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.output == (
        "entry 250000\n[Lines 250000-250000 of a 20.0 GB file, over the 2 MB cap. Go on with offset=250001.]"
    )
    assert peak < 20 * 2**20
    assert "limit for edits" in (await use("write_file", path="huge.log", content="")).output


@pytest.mark.parametrize("length", [2_000_000, 3_000_000])
async def test_one_enormous_line_is_cut_and_says_so(use, project, length):
    (project / "min.js").write_text("x" * length + "\nnext\n")
    output = (await use("read_file", path="min.js")).output
    assert len(output) < 9_000
    assert "cut after 8,000 characters" in output
    assert (await use("read_file", path="min.js", offset=2)).output.startswith("next\n")


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("blob", "binary file of 3 bytes"),
        (".", "is a folder"),
        ("pipe", "pipe, socket or device"),
        ("loop", "symbolic links"),
        ("a\0b", "no path can"),
        ("blub", "does not exist. Its folder has blob"),
        ("blob/x", "Not a directory"),
        ("cut.png", "damaged image"),
    ],
)
async def test_what_cannot_be_read_is_named(use, project, path, cause):
    (project / "blob").write_bytes(b"a\0b")
    os.mkfifo(project / "pipe")
    (project / "loop").symlink_to("loop")
    Image.effect_noise((64, 64), 50).save(project / "cut.png")
    os.truncate(project / "cut.png", 500)
    result = await use("read_file", path=path)
    assert result.status == "failed"
    assert cause in result.output


@pytest.mark.parametrize(
    ("name", "size", "media_type", "sent"),
    [
        ("a.png", (40, 20), "image/png", (40, 20)),
        ("a.gif", (40, 20), "image/png", (40, 20)),
        ("a.webp", (40, 20), "image/png", (40, 20)),
        ("a.jpg", (4000, 100), "image/jpeg", (2000, 50)),
    ],
)
async def test_an_image_is_kept_as_a_copy_that_is_fit_to_send(use, project, name, size, media_type, sent):
    Image.new("RGB", size, "red").save(project / name)
    [image] = (await use("read_file", path=name)).images
    (project / name).unlink()
    with Image.open(image.path) as copy:
        assert (image.media_type, copy.get_format_mimetype(), copy.size) == (media_type, media_type, sent)


@pytest.fixture
def reread(use, project):
    (project / "f").write_text(SOURCE)

    async def read(**how):
        return (await use("read_file", path="f", **how)).output

    return read


async def test_a_reread_is_a_reference_unless_the_model_insists(model, user, reread):
    assert await reread() == SOURCE
    assert (await reread()).startswith("[Unchanged")
    assert (await reread(offset=10, limit=20)).startswith("[Lines 10-29 are unchanged")
    assert await reread(fresh=True) == SOURCE
    model.will(call("read_file", path="f"), call("read_file", path="f"), say("Done."))
    await user.asks("Look twice")
    assert [result == SOURCE for result in model.requests[-1].tool_results[-2:]] == [False, True]


async def test_lines_that_were_never_shown_are_never_referred_to(reread):
    await reread(limit=50)
    assert (await reread(offset=40, limit=20)).startswith("line_40")
    assert await reread() == SOURCE


async def test_a_small_change_comes_as_a_diff_from_the_full_text(reread, project):
    await reread()
    (project / "f").write_text(SOURCE + "first = 1\n")
    assert (await reread()).endswith("@@ -99,2 +99,3 @@\n line_99 = 99\n line_100 = 100\n+first = 1\n")
    assert (await reread()).startswith("[Unchanged")
    (project / "f").write_text(SOURCE + "first = 1\nsecond = 2\n")
    assert (await reread()).endswith("+first = 1\n+second = 2\n")
    (project / "f").write_text(SOURCE)
    assert await reread() == SOURCE
    (project / "f").write_text(SOURCE.upper())
    assert await reread() == SOURCE.upper()


async def test_diffs_and_the_right_to_write_outlive_a_restart(model, user, start, reread, project):
    await reread()
    await user.quits()
    (project / "f").write_text(SOURCE + "new = 1\n")
    model.will(call("read_file", path="f"), call("write_file", path="f", content="gone"), say("Done."))
    await start(start="continue").asks("Again")
    assert model.requests[-1].tool_results[1].startswith("[Changed since your last read")
    assert (project / "f").read_text() == "gone"


def test_results_that_left_the_request_are_not_referred_to_but_still_count_as_read(project):
    files = Files(Paths.around(project))
    files.apply(ToolResult("1", "read_file", "a\n"))
    files.apply(FileSeen(str(project / "f"), "digest", "1", "text", 1, 1))
    assert files.shown(project / "f")
    files.apply(Compacted("summarized", 0, 0, "", ()))
    assert (files.shown(project / "f"), files.known_digest(project / "f")) == ((), "digest")


def test_a_label_leads_back_to_its_file(project, home):
    (project / "src").mkdir()
    files = Files(Paths.around(project / "src"))
    paths = [project / "src/a", project / "b", project / "src/~", project / "src", home / "c", Path("/")]
    assert [files.label(path) for path in paths[:4]] == ["a", "../b", "./~", "."]
    assert [files.resolve(files.label(path)) for path in paths] == paths
    assert files.resolve("~/c") == home / "c"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "gbk"])
def test_text_reads_the_same_however_it_was_saved_or_cut(tmp_path, encoding):
    text = "# 这是一个测试文件，用于检查编码\n" * 3
    (path := tmp_path / "f").write_text(text, encoding, newline="\r\n")
    assert read_text(path, 1_000) == text
    for limit in range(78, 84):
        assert text.startswith(start := read_text(path, limit).rstrip("\r"))
        assert len(start) > 10


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "# naïve résumé à côté\n"),
        ("cp1252", "# año señor\n"),
        ("cp1252", "name = 'Müller'\n"),
        ("cp1252", "# café\n"),
        ("gbk", "# 你好\n"),
        ("gbk", "// 初始化配置\n// 返回结果\n"),
        ("big5", "# 這是一個測試檔案，用於檢查編碼\n"),
        ("cp932", "# これはテストです\n"),
        ("cp949", "# 이것은 테스트 파일입니다. 설정을 초기화하고 결과를 반환합니다. 오류가 발생하면 다시 시도합니다\n"),
        ("cp1251", "# Привет, это тестовый файл\n"),
    ],
)
def test_a_comment_in_a_legacy_encoding_is_legible(tmp_path, encoding, text):
    (path := tmp_path / "f").write_text(SOURCE + text, encoding)
    assert read_text(path, 10_000) == SOURCE + text
