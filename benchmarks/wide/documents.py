"""Makes a notebook and a PDF for `read_file`."""

import base64
import io
import json

from PIL import Image
from pypdf import PdfWriter
from pypdf.generic import ContentStream, DictionaryObject, NameObject


def notebook(sources):
    """Every fifth cell has a plot of about 50 kB."""
    Image.effect_noise((220, 220), 50).save(png := io.BytesIO(), "png")
    plot = {"output_type": "display_data", "data": {"image/png": base64.b64encode(png.getvalue()).decode()}}
    printed = {"output_type": "stream", "name": "stdout", "text": [f"epoch {n}\n" for n in range(20)]}
    cells = [
        {"cell_type": "code", "source": source.splitlines(keepends=True), "outputs": [printed if n % 5 else plot]}
        for n, source in enumerate(sources)
    ]
    return json.dumps({"cells": cells, "nbformat": 4}, indent=1)


def write_pdf(path, pages):
    """Each page is a list of lines."""
    writer, font = PdfWriter(), _named(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for lines in pages:
        page, content = writer.add_blank_page(600, 800), ContentStream(None, None)
        shown = " ".join(f"({line}) Tj T*" for line in lines)
        content.set_data(f"BT /F 10 Tf 14 TL 40 760 Td {shown} ET".encode())
        page[NameObject("/Resources")] = _named(Font=_named(F=font))
        page.replace_contents(content)
    writer.write(path)


def _named(**entries):
    return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})
