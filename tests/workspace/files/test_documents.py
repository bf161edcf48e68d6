"""Notebooks and PDFs are read as text."""

import base64
import io
import json

import pytest
from PIL import Image
from pypdf import PdfWriter
from pypdf.generic import ContentStream, DictionaryObject, NameObject


@pytest.fixture
def notebook(project):
    Image.effect_noise((80, 80), 50).save(plot := io.BytesIO(), "png")
    shown = {"image/png": base64.b64encode(plot.getvalue()).decode(), "text/plain": ["<Figure>"]}
    outputs = [{"output_type": "display_data", "data": shown, "metadata": {}}]
    cells = [{"cell_type": "code", "outputs": outputs, "source": ["# é\n", f'plot("{n}")']} for n in range(1, 13)]
    path = project / "a.ipynb"
    path.write_text(json.dumps({"cells": cells, "nbformat": 4}, indent=1, ensure_ascii=False) + "\n")
    return path


async def test_a_notebook_is_its_cells_and_one_cell_brings_its_plot(use, notebook):
    whole = await use("read_file", path="a.ipynb")
    one = await use("read_file", path="a.ipynb", offset=12, limit=1)

    assert '[Cell 12, code]\n# é\nplot("12")\n[Output]\n<Figure>' in whole.output and len(whole.output) < 1500
    assert "offset=12 with limit=1" in whole.output and len(one.images) == 1


async def test_a_cell_is_edited_as_it_was_read_and_nothing_else_changes(use, notebook):
    before = notebook.read_text()

    result = await use("edit_file", path="a.ipynb", old_string='é\nplot("3")', new_string='é\nshow("3")')

    assert "cell 3" in result.output
    assert notebook.read_text() == before.replace(r"plot(\"3\")", r"show(\"3\")")


def pdf(*pages, password=None):
    def named(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    writer, font = PdfWriter(), named(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for text in pages:
        page, content = writer.add_blank_page(200, 200), ContentStream(None, None)
        content.set_data(f"BT /F 12 Tf 10 100 Td ({text}) Tj ET".encode())
        page[NameObject("/Resources")] = named(Font=named(F=font))
        page.replace_contents(content)
    if password:
        writer.encrypt(password)
    writer.write(data := io.BytesIO())
    return data.getvalue()


async def test_a_pdf_is_its_pages(use, user, turn, lay_out):
    lay_out({"a.pdf": pdf("Terms", "Prices", ""), "b.pdf": pdf("x", password="pw"), "c.pdf": b"%PDF-1.4 cut"})

    assert "Prices" in await turn(user, "Sum up @a.pdf")
    page = await use("read_file", path="a.pdf", offset=2, limit=1)

    assert page.output == "[Page 2]\nPrices\n[Pages 2-2 of 3. Go on with offset=3.]"
    assert "needs a password" in (await use("read_file", path="b.pdf")).output
    assert "damaged PDF" in (await use("read_file", path="c.pdf")).output
