"""Walks a parsed command to find every program that it starts, and the folder that each starts in."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tree_sitter import Node

from tianshu_tui.policy import disk
from tianshu_tui.policy.shell.expansion import VARIABLE, expand
from tianshu_tui.policy.shell.invocation import GlobMatch, Invocation, Word, Words
from tianshu_tui.policy.shell.programs import HARMLESS_VARIABLE, PUBLIC_VARIABLE
from tianshu_tui.policy.shell.redirects import REDIRECTS, Redirects
from tianshu_tui.policy.shell.syntax import UncheckableCommand, is_statement, parse, text_of

MAX_INVOCATIONS = 500
_MAX_FOLDERS = 8
_MAX_ITERATIONS = 50
_MAX_STEPS = 10_000  # This counts statements and arguments, with loops unrolled and globs expanded.

Folders = frozenset[Path | None]

_SEQUENCES = {"program", "compound_statement", "do_group"}
_BRANCHES = {"if_statement", "elif_clause", "else_clause", "pipeline", "variable_assignments"}
_SUBSTITUTIONS = {"command_substitution", "process_substitution"}
_COMMANDS = {"command", "declaration_command", "unset_command", "variable_assignment"}


class CwdAfter(NamedTuple):
    """The folders that the shell may be in once a statement is over."""

    success: Folders
    failure: Folders

    @property
    def either(self) -> Folders:
        folders = self.success | self.failure
        return folders if len(folders) <= _MAX_FOLDERS else frozenset([None])


def invocations(command: str, folder: Path | None, home: Path) -> list[Invocation]:
    """Syntax that may do more than start programs yields an invocation with no words, which is never read-only."""
    walker = _CommandWalker(home)
    walker.visit(parse(command), frozenset([folder]))
    return walker.found


class _CommandWalker:
    def __init__(self, home: Path) -> None:
        self.found: list[Invocation] = []
        self._variables = {"HOME": str(home)}
        self._assigned: set[str] = set()
        self._steps = 0

    def visit(self, node: Node, folders: Folders, redirects: Sequence[Node] = ()) -> CwdAfter:
        """The grammar attaches redirects to a whole list or pipeline, though they belong to its last command."""
        self._count_steps(1)
        parts = [child for child in node.named_children if child.type != "comment"]
        match node.type:
            case "redirected_statement" if body := node.child_by_field_name("body"):
                return self.visit(body, folders, [*(part for part in parts if part != body), *redirects])
            case kind if kind in _COMMANDS:
                return self._command(_words_of(node), folders, [*(p for p in parts if p.type in REDIRECTS), *redirects])
            case "redirected_statement" | "file_redirect":
                return self._command([], folders, [*(parts if node.type != "file_redirect" else [node]), *redirects])
            case "list":
                left = self.visit(parts[0], folders)
                if any(child.type == "&&" for child in node.children):
                    right = self.visit(parts[-1], left.success or folders, redirects)
                    return CwdAfter(right.success, left.failure | right.failure)
                right = self.visit(parts[-1], left.failure or left.success, redirects)
                return CwdAfter(left.success | right.success, right.failure)
            case "negated_command":
                folders = self.visit(parts[0], folders, redirects).either
            case "pipeline":
                folders = self._visit_branches(parts[:-1], folders)
                folders |= self.visit(parts[-1], folders, redirects).either
            case _:
                if redirects:
                    folders = self._command([], folders, redirects).either
                folders |= self._visit_compound(node, parts, folders)
        return CwdAfter(folders, folders)

    def _visit_compound(self, node: Node, parts: list[Node], folders: Folders) -> Folders:
        if node.type in _SEQUENCES and not text_of(node).startswith("(("):
            return self._visit_sequence(parts, folders)
        if node.type in _BRANCHES:
            return self._visit_branches(parts, folders)
        if node.type == "for_statement":
            return self._visit_for(node, folders)
        if node.type == "subshell":
            self._visit_sequence(parts, folders)
        elif node.type == "test_command" and (test := _simple_test(node)):
            self._command(test, folders, (), program="test")
        else:
            self._add(Invocation((), None))
            moved = self._visit_nested(node, folders)
            # Unknown syntax may be a loop, so after a `cd` inside it the folder is unknown.
            return folders if moved == folders else self._visit_nested(node, moved | {None})
        return folders

    def _visit_sequence(self, parts: Sequence[Node], folders: Folders) -> Folders:
        for part in parts:
            after = self.visit(part, folders).either
            folders = folders | after if part.next_sibling and part.next_sibling.type == "&" else after
        return folders

    def _visit_branches(self, parts: Sequence[Node], folders: Folders) -> Folders:
        for part in parts:
            folders |= self.visit(part, folders).either
        return folders

    def _visit_nested(self, node: Node, folders: Folders) -> Folders:
        """Finds the commands within a word, or within syntax that is not understood."""
        for child in node.named_children:
            if is_statement(child) or child.type == "file_redirect":
                folders |= self.visit(child, folders).either
            else:
                folders |= self._visit_word(child, folders)
        return folders

    def _visit_word(self, node: Node, folders: Folders) -> Folders:
        if node.type in _SUBSTITUTIONS:
            self._visit_sequence([child for child in node.named_children if child.type != "comment"], folders)
            return folders
        # Arithmetic and the richer expansions can assign, and can run a variable's value.
        expands = node.type in ("expansion", "arithmetic_expansion", "subscript")
        if expands and not VARIABLE.fullmatch(text_of(node).lstrip()):
            self._add(Invocation((), None))
        return self._visit_nested(node, folders)

    def _visit_for(self, node: Node, folders: Folders) -> Folders:
        name, *_, body = (child for child in node.named_children if child.type != "comment")
        variable, sources = text_of(name), node.children_by_field_name("value")
        if not HARMLESS_VARIABLE.fullmatch(variable) or node.children[0].type != "for":
            self._add(Invocation((), None))
        for source in sources:
            self._visit_word(source, folders)
        values = [value for folder in folders for value in self._expand(sources, folder)]
        if any(map(self._uses_variable, sources)):
            self._add(Invocation((":",), None, uses_variable=True))
        self._assigned.add(variable)
        start = folders
        for value in values if 0 < len(values) <= _MAX_ITERATIONS else [None]:
            self._variables.pop(variable, None)
            if value is not None:
                self._variables[variable] = value
            folders |= self.visit(body, folders).either
        self._variables.pop(variable, None)
        return folders if folders == start else self.visit(body, folders | {None}).either

    def _command(self, nodes: list[Node], folders: Folders, redirects: Sequence[Node], program: str = "") -> CwdAfter:
        parsed = Redirects(redirects)
        nodes = nodes + parsed.arguments
        everything = [*nodes, *parsed.inputs, *parsed.outputs, *parsed.texts]
        for node in everything:
            self._visit_word(node, folders)
        uses_variable = any(map(self._uses_variable, everything))
        success: set[Path | None] = set()
        failure: set[Path | None] = set()
        for folder in folders:
            words = self._expand(nodes, folder)
            words = (program, *words) if program else words or (":",)
            inputs, outputs = self._expand(parsed.inputs, folder), self._expand(parsed.outputs, folder)
            self._add(Invocation(words, folder, inputs, outputs, parsed.heredoc, uses_variable))
            after = self._folders_after(words, folder)
            success |= after.success
            failure |= after.failure | ({folder} if redirects else set())
        for node in nodes:
            if node.type == "variable_assignment":
                name = text_of(node.children[0])
                self._variables.pop(name, None)
                if node.parent and node.parent.type == "program" and not uses_variable:
                    self._assigned.add(name)
        if parsed.statements:
            folders = self._visit_branches(parsed.statements, frozenset(success | failure))
            return CwdAfter(folders, folders)
        return CwdAfter(frozenset(success), frozenset(failure))

    def _folders_after(self, words: Words, folder: Path | None) -> CwdAfter:
        here = frozenset([folder])
        if not {"cd", "chdir", "pushd", "popd", "eval"} & set(words if _may_hide_cd(words[0]) else words[:1]):
            return CwdAfter(here, here)
        target = words[1] if len(words) == 2 else self._variables.get("HOME") if len(words) == 1 else None
        if words[0] != "cd" or folder is None or not target or target[0] in "-+" or isinstance(target, GlobMatch):
            return CwdAfter(frozenset([None]), here | {None})
        # A shell resolves `..` in the path as typed, unless it is set to follow symlinks first.
        typed, real = Path(os.path.normpath(folder / target)), disk.resolve(folder / target)
        there = frozenset([typed] if disk.resolve(typed) == real else [typed, real])
        return CwdAfter(there, frozenset() if disk.is_folder(folder / target) else here)

    def _expand(self, nodes: Sequence[Node], folder: Path | None) -> Words:
        words: list[Word] = []
        for node in nodes:
            expanded = expand(node, folder, self._variables)
            if node.type == "variable_assignment" and (len(expanded) != 1 or expanded[0] is None):
                expanded = [f"{text_of(node.children[0])}=…"]
            if node.is_named:
                words += expanded
            else:
                words.append(None if node.type == "$" else text_of(node))
            self._count_steps(len(expanded))
        return tuple(words)

    def _uses_variable(self, node: Node) -> bool:
        if node.type in _SUBSTITUTIONS:
            return False
        if node.type in ("simple_expansion", "expansion"):
            name = text_of(node).strip().strip("${}")
            return not (name in self._assigned or PUBLIC_VARIABLE.fullmatch(name))
        is_bare_dollar = node.type == "$" and node.parent is not None and node.parent.type != "string"
        return is_bare_dollar or any(map(self._uses_variable, node.children))

    def _count_steps(self, steps: int) -> None:
        self._steps += steps
        if self._steps > _MAX_STEPS:
            raise UncheckableCommand("has too many parts")

    def _add(self, invocation: Invocation) -> None:
        self.found.append(invocation)
        if len(self.found) > MAX_INVOCATIONS:
            raise UncheckableCommand("has too many parts")


def _words_of(node: Node) -> list[Node]:
    if node.type == "variable_assignment":
        return [node]
    if any(child.type == "subshell" for child in node.children):
        raise UncheckableCommand
    return [child for child in node.children if child.type not in REDIRECTS and child.type != "comment"]


def _may_hide_cd(word: Word) -> bool:
    return word is not None and (word in ("builtin", "command", "time", "noglob") or "=" in word)


def _simple_test(node: Node) -> list[Node]:
    """The operator and operand of a test like `[ -f x ]` or `[ ! -d y ]`."""
    inner = node.children[1]
    if inner.type == "unary_expression" and inner.children[0].type == "!":
        inner = inner.children[1]
    plain = len(node.children) == 3 and inner.type == "unary_expression" and inner.children[0].type == "test_operator"
    return inner.children if plain and inner.children[-1].type in ("word", "string", "raw_string") else []
