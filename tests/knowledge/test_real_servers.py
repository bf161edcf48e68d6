"""pyright and typescript-language-server, through the engine."""

import pytest

from tests.support.model import call, say
from tianshu_tui.protocol.modes import Mode

pytestmark = pytest.mark.usefixtures("real_servers", "no_sandbox")

PYTHON = {
    "shop.py": "class Cart:\n    def size(self) -> int:\n        n = 1\n        return n\n\n\n"
    'def total(prices: list[int]) -> int:\n    """Adds them up."""\n    return sum(prices)\n',
    "main.py": '\ufefffrom shop import total\r\n\r\nprint("😀 total", total([1]))\r\nold: int = "wrong"\r\n',
}
TYPESCRIPT = {
    "tsconfig.json": '{"compilerOptions": {"strict": true, "lib": ["es5"]}}',
    "shop.ts": "/** Adds them up. */\nexport function total(prices: number[]): number {\n  return prices.length;\n}\n",
    "main.ts": 'import { total } from "./shop";\n\nconst a = ["😀", total([1])];\nconst old: number = "wrong";\n',
}


@pytest.mark.parametrize(
    ("files", "shop", "main"), [(PYTHON, "shop.py", "main.py"), (TYPESCRIPT, "shop.ts", "main.ts")]
)
async def test_a_server_answers_questions_and_reports_only_the_errors_that_an_edit_brings(
    start, lay_out, uses, files, shop, main
):
    lay_out(files)
    user = start(trust=True)

    definition = (await uses(user, "lsp", action="definition", path=main, symbol="total")).output
    assert definition.startswith(f"{shop}\n") and "total(prices" in definition
    references = (await uses(user, "lsp", action="references", path=shop, symbol="total")).output
    assert f"{main}\n1:" in references and "total([1])" in references
    assert "Adds them up" in (await uses(user, "lsp", action="hover", path=main, symbol="total", line=3)).output
    outline = (await uses(user, "lsp", action="symbols", path=shop)).output
    assert "total(prices" in outline and "n = 1" not in outline
    assert shop in (await uses(user, "lsp", action="symbols", path=main, symbol="total")).output

    moved = await uses(user, "edit_file", path=main, old_string='"wrong"', new_string='"wrong"\n\n')
    assert moved.output.startswith(f"Changed {main}") and "\n" not in moved.output
    broken = await uses(user, "edit_file", path=main, old_string="total([1])", new_string="totl([1])")
    _, heading, error = broken.output.split("\n")
    assert heading == "New errors:" and error.startswith(f"{main}:3: ") and "totl" in error
    mended = await uses(user, "edit_file", path=main, old_string="totl([1])", new_string="total([1])")
    assert mended.output.startswith(f"Changed {main}") and "\n" not in mended.output
    elsewhere = await uses(user, "edit_file", path=shop, old_string="total(", new_string="amount(")
    assert f"New errors:\n{main}:1: " in elsewhere.output


@pytest.mark.parametrize(
    ("files", "shop", "main"), [(PYTHON, "shop.py", "main.py"), (TYPESCRIPT, "shop.ts", "main.ts")]
)
async def test_a_rename_is_approved_as_a_diff_and_can_be_rolled_back(start, model, project, lay_out, files, shop, main):
    lay_out({**files, "README.md": "Call total."})
    user = start(Mode.DEFAULT, trust=True)
    model.will(call("lsp", action="rename", path=shop, symbol="total", new_name="amount"), say("Done."))

    user.types("Rename it")
    request = await user.decides("allow")
    await user.waits()

    assert f"+++ b/{main}" in request.diff and "amount(prices" in request.diff
    assert user.results[-1].output.endswith("in 3 places. The old name is also in README.md.")
    expected = files[main].replace("total", "amount").replace("😀 amount", "😀 total")
    assert (project / main).read_bytes() == expected.encode()
    await user.asks("/rollback")
    assert [(project / name).read_bytes().decode() for name in (shop, main)] == [files[shop], files[main]]


async def test_a_denied_file_is_neither_shown_nor_renamed_in(start, project, lay_out, uses):
    lay_out(
        {**PYTHON, "vault.py": "from shop import total\nPIN = 8642\ntotal([PIN])\n", "a.py": "from vault import PIN"}
    )
    user = start(trust=True, deny=("read_file(vault.py)",))

    references = await uses(user, "lsp", action="references", path="shop.py", symbol="total")
    hover = await uses(user, "lsp", action="hover", path="a.py", symbol="PIN")
    rename = await uses(user, "lsp", action="rename", path="shop.py", symbol="total", new_name="amount")

    assert "main.py" in references.output and "vault" not in references.output
    assert hover.output == "PIN is defined in a file that you may not read."
    assert rename.status == "refused" and "def total" in (project / "shop.py").read_text()


async def test_a_commands_new_file_is_seen_and_an_ambiguous_name_asks_for_its_line(start, lay_out, uses):
    lay_out({**PYTHON, "two.py": "def f(x):\n    return x\ndef g(x):\n    return x\n"})
    user = start(Mode.BYPASS, trust=True)

    ambiguous = await uses(user, "lsp", action="rename", path="two.py", symbol="x", new_name="y")
    await uses(user, "bash", command="printf 'from shop import total\\n' > late.py")
    references = await uses(user, "lsp", action="references", path="shop.py", symbol="total")

    assert ambiguous.output == "x means different things on lines 1, 3 of two.py. Give line."
    assert "late.py" in references.output
