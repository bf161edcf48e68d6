"""Renders an agent's Markdown for the task's page. HTML stays text, no image is fetched, and links are http(s)."""

from collections.abc import Sequence
from contextlib import suppress

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markdown_it.utils import EnvType, OptionsDict
from msgspec.json import decode

from tianshu_tui.base.values import Value

MAX_CHARACTERS = 50_000  # The page shows a longer text as it is, because rendering costs the server's time.


class EventText(Value):
    type: str
    text: str = ""
    is_markdown: bool = False


class WebLinksOnly(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("http://", "https://"))


def _link(renderer: RendererHTML, tokens: Sequence[Token], index: int, options: OptionsDict, env: EnvType) -> str:
    link = tokens[index]
    link.attrs |= {"title": link.attrs["href"], "target": "_blank", "rel": "noreferrer"}
    return renderer.renderToken(tokens, index, options, env)


# Without the image rule, an image becomes a link to it.
_MARKDOWN = WebLinksOnly("js-default", {"html": False, "breaks": True}).disable("image")
_MARKDOWN.add_render_rule("link_open", _link)


def html_for_event(stored: bytes) -> str:
    """Returns "" unless the event has Markdown to render."""
    with suppress(ValueError, RecursionError):
        event = decode(stored, type=EventText)
        if (event.type == "reply" or event.is_markdown) and len(event.text) <= MAX_CHARACTERS:
            return str(_MARKDOWN.render(event.text))
    return ""
