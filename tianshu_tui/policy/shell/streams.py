"""Where a command's input comes from, and where its output goes."""

import re
from collections.abc import Sequence

from tree_sitter import Node

from tianshu_tui.policy.shell.syntax import Unreadable, is_literal_heredoc, is_statement, text_of

REDIRECTS = {"file_redirect", "heredoc_redirect", "herestring_redirect"}


class Streams:
    """A command's redirects, sorted. The grammar files whatever follows one on its line under it."""

    def __init__(self, redirects: Sequence[Node]) -> None:
        self.inputs: list[Node] = []
        self.outputs: list[Node] = []
        self.texts: list[Node] = []
        self.arguments: list[Node] = []
        self.rest: list[Node] = []
        self.fed: str | None = None
        for redirect in redirects:
            self._sort(redirect)

    def _sort(self, node: Node) -> None:
        parts = [child for child in node.named_children if child.type != "file_descriptor"]
        if node.type == "heredoc_redirect":
            for part in parts:
                self._sort_heredoc_part(part, is_literal_heredoc(node))
            return
        operator = next((child.type for child in node.children if not child.is_named), "")
        if node.type not in REDIRECTS or (not parts and not operator.endswith("&-")):
            raise Unreadable
        if operator.endswith("&-"):
            self.arguments += parts
            return
        target, *more = parts
        self.arguments += more
        # To zsh, `>! file` is one operator.
        if text_of(target).startswith("!"):
            raise Unreadable
        if operator == "<<<":
            self.texts.append(target)
        elif not (operator.endswith("&") and re.fullmatch(r"[0-2]|-", text_of(target))):
            (self.inputs if operator == "<" else self.outputs).append(target)

    def _sort_heredoc_part(self, part: Node, literal: bool) -> None:
        if part.type == "heredoc_body":
            self.fed = text_of(part)
            if not literal:
                # The grammar misses some of the expansions in a heredoc.
                parsed = sum(text_of(child).count("$") for child in part.children if child.children)
                if re.sub(r"\\.", "", self.fed).count("$") > parsed:
                    raise Unreadable
                self.texts.append(part)
        elif part.type in REDIRECTS:
            self._sort(part)
        elif is_statement(part):
            self.rest.append(part)
        elif part.type not in ("heredoc_start", "heredoc_end", "comment"):
            self.arguments.append(part)
