"""Sorts a command's redirects into inputs, outputs and heredocs."""

import re
from collections.abc import Sequence

from tree_sitter import Node

from tianshu_tui.policy.shell.syntax import UncheckableCommand, is_literal_heredoc, is_statement, text_of

REDIRECTS = {"file_redirect", "heredoc_redirect", "herestring_redirect"}


class Redirects:
    """The grammar nests the rest of a line under its redirect, so this also collects `arguments` and `statements`."""

    def __init__(self, redirects: Sequence[Node]) -> None:
        self.inputs: list[Node] = []
        self.outputs: list[Node] = []
        self.texts: list[Node] = []
        self.arguments: list[Node] = []
        self.statements: list[Node] = []
        self.heredoc: str | None = None
        for redirect in redirects:
            self._add(redirect)

    def _add(self, node: Node) -> None:
        parts = [child for child in node.named_children if child.type != "file_descriptor"]
        if node.type == "heredoc_redirect":
            for part in parts:
                self._add_heredoc_part(part, is_literal_heredoc(node))
            return
        operator = next((child.type for child in node.children if not child.is_named), "")
        if node.type not in REDIRECTS or (not parts and not operator.endswith("&-")):
            raise UncheckableCommand
        if operator.endswith("&-"):
            self.arguments += parts
            return
        target, *more = parts
        self.arguments += more
        # To zsh, `>! file` is one operator.
        if text_of(target).startswith("!"):
            raise UncheckableCommand
        if operator == "<<<":
            self.texts.append(target)
        elif not (operator.endswith("&") and re.fullmatch(r"[0-2]|-", text_of(target))):
            (self.inputs if operator == "<" else self.outputs).append(target)

    def _add_heredoc_part(self, part: Node, literal: bool) -> None:
        if part.type == "heredoc_body":
            self.heredoc = text_of(part)
            if not literal:
                # The grammar misses some of the expansions in a heredoc.
                parsed = sum(text_of(child).count("$") for child in part.children if child.children)
                if re.sub(r"\\.", "", self.heredoc).count("$") > parsed:
                    raise UncheckableCommand
                self.texts.append(part)
        elif part.type in REDIRECTS:
            self._add(part)
        elif is_statement(part):
            self.statements.append(part)
        elif part.type not in ("heredoc_start", "heredoc_end", "comment"):
            self.arguments.append(part)
