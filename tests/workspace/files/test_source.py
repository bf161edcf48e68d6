"""The file tools know definitions and syntax, so that the model reads less and takes fewer steps."""

import pytest

from tests.support.programs import git
from tianshu_tui.workspace.files.source import definitions, new_syntax_error

SHOP = """\
import math


class Cart:
    # In cents.
    @property
    def total(self):
        price = 1
        price += 2
        price += 3
        return price

    def empty(self):
        return []
"""
SOURCES = {
    "a.js": ("class Cart {\n  total() {\n    return 1;\n  }\n}\nexport const f = () => {\n  let x = 1;\n};\n", "f"),
    "a.ts": ("class Cart {\n  total(): number {\n    return 1;\n  }\n}\nexport type F = {\n  a: 1;\n};\n", "F"),
    "a.tsx": ("class Cart {\n  total() {\n    return <a />;\n  }\n}\nfunction F() {}\n", "F"),
    "a.go": ("package a\nfunc (c *Cart) total() int {\n\treturn 1\n}\ntype F struct{}\n", "F"),
    "a.rs": ("impl<T> Cart<T> {\n    fn total() {\n        let x = 1;\n    }\n}\nstruct F;\n", "F"),
    "a.java": ("class Cart {\n  int total() {\n    return 1;\n  }\n}\nenum F {}\n", "F"),
    "a.cpp": ("struct F {};\nint *Cart::total() {\n  return 0;\n}\n", "F"),
    "a.cs": ("class Cart {\n  int total() {\n    return 1;\n  }\n}\nenum F {}\n", "F"),
    "a.rb": ("class Cart\n  def total()\n    1\n  end\nend\nmodule F\nend\n", "F"),
    "a.php": ("<?php class Cart {\n  function total() {\n    return 1;\n  }\n}\nfunction f() {}\n", "f"),
}


@pytest.mark.parametrize("name", SOURCES)
def test_each_language_has_definitions_and_syntax_errors(name, project):
    text, other = SOURCES[name]
    found = {each.name: (each.first_line, each.last_line) for each in definitions(project / name, text)}

    assert found["Cart.total"] == (2, 4) and found.keys() - {"Cart", "Cart.total"} == {other}
    assert new_syntax_error(project / name, None, text) is None
    assert new_syntax_error(project / name, text, text.replace("total()", "total(("))


@pytest.mark.parametrize(
    ("line", "names"), [(2, []), (5, ["Cart", "Cart.total"]), (12, ["Cart"]), (14, ["Cart", "Cart.empty"])]
)
def test_only_the_definitions_around_the_wanted_lines_are_listed(line, names, project):
    assert [each.name for each in definitions(project / "shop.py", SHOP, line, line)] == names


async def test_a_definition_is_read_by_its_name(use, lay_out):
    lay_out({"shop.py": SHOP})

    found = await use("read_file", path="shop.py", symbol="total")
    missed = await use("read_file", path="shop.py", symbol="totl")

    assert found.output.splitlines() == ["[Cart.total, lines 5-11]", *SHOP.splitlines()[4:11]]
    assert missed.status == "failed" and "Similar: Cart.total" in missed.output


async def test_a_large_file_gives_its_outline_unless_its_text_is_asked_for(use, user, turn, lay_out):
    lay_out(
        {name: "".join(f"def f{n}():\n" + "    x = 'inner'\n" * 60 for n in range(40)) for name in ("a.py", "b.py")}
    )

    outline = (await use("read_file", path="a.py")).output

    assert "f39 2380-2440" in outline and "offset=1" in outline and "inner" not in outline
    assert "inner" in await turn(user, "Look at @b.py")
    assert "inner" in (await use("read_file", path="a.py", offset=1)).output


async def test_several_edits_are_made_all_or_none_and_say_where_they_landed(use, lay_out, project):
    lay_out({"shop.py": SHOP})
    edits = [{"old_string": "price = 1", "new_string": "price = 0"}, {"old_string": "[]", "new_string": "()"}]

    failed = await use("edit_file", path="shop.py", edits=[*edits, {"old_string": "nowhere", "new_string": ""}])
    assert failed.output.startswith("Edit 3 of 3 failed") and (project / "shop.py").read_text() == SHOP
    made = await use("edit_file", path="shop.py", edits=edits)

    assert made.output == "Changed shop.py at line 8 (Cart.total), 14 (Cart.empty)."
    assert (project / "shop.py").read_text() == SHOP.replace("price = 1", "price = 0").replace("[]", "()")


async def test_an_edit_need_not_quote_lines_that_the_model_has_seen(use, lay_out, project):
    lay_out({"shop.py": SHOP})
    edit = {"old_string": "        price = 1\n        [...]\n        return price", "new_string": "        return 6"}

    assert "lines 9-10 of shop.py, which you have not seen" in (await use("edit_file", path="shop.py", **edit)).output
    await use("read_file", path="shop.py", symbol="total")
    await use("edit_file", path="shop.py", **edit)

    assert "    def total(self):\n        return 6\n\n    def empty" in (project / "shop.py").read_text()


async def test_a_syntax_error_is_named_by_the_edit_that_made_it_and_by_no_other(use, lay_out):
    lay_out({"shop.py": SHOP, "a.json": '{"a": 1}'})

    broke = await use("edit_file", path="shop.py", old_string="price += 2", new_string="  price += 2")
    later = await use("edit_file", path="shop.py", old_string="math", new_string="os")
    data = await use("edit_file", path="a.json", old_string="1", new_string="1,")

    assert "syntax error at shop.py:9: unexpected indent" in broke.output
    assert "syntax" not in later.output and "syntax error at a.json:1" in data.output


async def test_grep_gives_context_definitions_or_only_files(either_searcher, use, lay_out):
    lay_out({"shop.py": SHOP})

    around = await use("grep", pattern=r"\+=|\[\]", context=1)

    assert [line.split("  ")[0] for line in around.output.splitlines()] == [
        *("shop.py", "[Cart.total 5-11]", "8-", "9:", "10:", "11-", "[Cart.empty 13-14]", "13-", "14:")
    ]
    assert (await use("grep", pattern="price", files_only=True)).output == "shop.py:4"


async def test_what_git_tracks_is_found_whatever_its_folder_is_called(either_searcher, use, lay_out, project):
    tracked = ["gen/kept.txt", "src/dist/b.txt", "src/target/a.txt"]
    lay_out(dict.fromkeys([*tracked, "src/target/new.txt", "target/built.txt", "gen/made.txt"], "needle\n"))
    lay_out({".gitignore": "gen/\n"})
    git(project, "add", "-f", *tracked)
    expected = [*tracked, "src/target/new.txt"]

    assert (await use("glob", pattern="*.txt")).output.split() == expected
    assert (await use("grep", pattern="needle")).output.split()[::2] == expected
    assert (await use("grep", pattern="needle", path="src")).output.split()[::2] == expected[1:]
