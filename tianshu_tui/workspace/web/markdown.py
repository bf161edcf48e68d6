"""Converts a page to Markdown, without scripts and navigation. This module is slow to import."""

import re
import warnings
from contextlib import suppress
from typing import Any
from urllib.parse import urljoin

from bs4 import BeautifulSoup, Tag, UnusualUsageWarning
from markdownify import MarkdownConverter

from tianshu_tui.base.threads import StopCheck

_SKIPPED_TAGS = {"head", "script", "style", "noscript", "template", "svg", "iframe", "nav", "footer", "select"}

# These warnings would be printed over the app.
warnings.filterwarnings("ignore", category=UnusualUsageWarning)


def as_markdown(html: bytes, charset: str | None, url: str, check: StopCheck) -> str:
    page = BeautifulSoup(html, "html.parser", from_encoding=charset)
    if base := page.find("base", href=True):
        url = _absolute(url, str(base["href"]))
    mains = page.find_all("main")
    content = mains[0] if len(mains) == 1 else page.body or page
    try:
        text = _PageConverter(url, check).convert_soup(content)
    except RecursionError:  # Tags that are never closed nest without end.
        text = content.get_text("\n")
    text = re.sub(r"\n{3,}", "\n\n", text).strip()
    title = page.title.get_text().strip() if page.title else ""
    return f"# {title}\n\n{text}" if title and text and not text.startswith("# ") else text


class _PageConverter(MarkdownConverter):
    def __init__(self, url: str, check: StopCheck) -> None:
        super().__init__(
            heading_style="atx", bullets="-", escape_asterisks=False, escape_underscores=False, table_infer_header=True
        )
        self._url = url
        self._check = check

    def process_tag(self, node: Tag, parent_tags: Any = None) -> str:
        self._check()
        if node.name in _SKIPPED_TAGS or node.has_attr("hidden"):
            return ""
        if node.name == "img":
            return str(node.get("alt", ""))
        if node.name == "a":
            href = str(node.get("href", "#"))
            node.attrs = {} if href.startswith(("#", "javascript:", "data:")) else {"href": _absolute(self._url, href)}
        return str(super().process_tag(node, parent_tags))  # type: ignore[misc]


def _absolute(base: str, link: str) -> str:
    with suppress(ValueError):
        return urljoin(base, link)
    return link
